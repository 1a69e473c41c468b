"""Evaluate prediction files against ground-truth files, in any supported annotation format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from nask_core.annotations.formats.format_detection import RowFormat
from nask_core.annotations.loading import (
    AnnotatedImage,
    AnnotationSet,
    list_warnings,
    pair_annotations,
    read_annotations,
)
from nask_core.annotations.pairing import PAIRED_BY_NUMBER_WARNING, Pairing, find_split
from nask_core.annotations.schema import IGNORE_TEXT
from nask_core.annotations.validation import find_validation_error
from nask_core.errors import InputError
from nask_core.evaluation.alignment import AlignedImage, align_images
from nask_core.evaluation.comparison import compare_regions
from nask_core.evaluation.limits import OverlapLimitError
from nask_core.evaluation.protocols import PROTOCOLS, aggregate_metrics
from nask_core.io.generated_files import RECORDS
from nask_core.structures.regions import Regions

SPOTTING = 'spotting'


@dataclass(frozen=True)
class LabelSet:
    """The annotated `images` that were read from `path`."""

    path: Path
    images: list[AnnotatedImage]

    @classmethod
    def from_annotations(cls, path: Path, annotations: AnnotationSet, split: str | None = None) -> 'LabelSet':
        """Return the `annotations` of `path` that may be in `split`. Raise if a file failed or there are none."""
        if failures := annotations.failures:  # metrics over the other files would be mistaken for the whole dataset's
            raise InputError(failures[0] + f' ({len(failures) - 1} more files cannot be read)' * (len(failures) > 1))
        images = [
            image
            for image in annotations.images
            if split is None or (image.split or find_split(str(image.name.parent))) in (None, split)
        ]
        if not images:
            raise InputError(f'{path}: holds no {f"{split} labels" if annotations.images else "labels or predictions"}')
        return cls(path, images)

    def list_relative_names(self) -> list[PurePosixPath]:
        """Return the images' names without the input's, such as `val_run`, which does not indicate their split."""
        return [PurePosixPath(*image.name.parts[1:] or image.name.parts) for image in self.images]


@dataclass(frozen=True)
class PairedImages:
    """Each ground-truth image with its predictions, if any, and their aligned regions."""

    ground_truth: list[AnnotatedImage]
    predictions: list[AnnotatedImage | None]
    aligned: list[AlignedImage]
    warnings: list[str]  # about the parsers' assumptions and the unpaired files

    @contextmanager
    def name_overlap_errors(self) -> Iterator[None]:
        """Prefix an `OverlapLimitError` from a comparison of `aligned` with the name of its image."""
        try:
            yield
        except OverlapLimitError as error:
            raise InputError(f'{self.ground_truth[error.image_index].name.name}: {error}') from error


@dataclass(frozen=True)
class EvaluationResult:
    """The precision, recall and hmean of a dataset, with warnings about what they exclude."""

    metrics: dict[str, float]
    image_count: int
    warnings: list[str]


def resolve_records_directory(path: Path) -> Path:
    """Return the `preds/` subdirectory of `path` if it has one, else `path`."""
    return path / RECORDS if (path / RECORDS).is_dir() else path


def pair_images(
    ground_truth: LabelSet, predictions: LabelSet, pairing: Pairing, images_path: Path | None
) -> PairedImages:
    """Return the images of `ground_truth` and `predictions`, joined by `pairing`. Raise if they cannot be scored.

    `images_path` supplies only image sizes and EXIF orientations, and defaults to the ground truth's images.
    """
    pairs, truth_images, predicted_images = pairing.pairs, ground_truth.images, predictions.images
    if pairing.is_mostly_unpaired(len(truth_images), len(predicted_images)):
        raise InputError(
            f'only {len(pairs)} of the {len(predicted_images)} names in {predictions.path}, '
            f'such as {predictions.list_relative_names()[0]}, go with one in {ground_truth.path}, '
            f'such as {truth_images[0].name}'
        )
    paired = [predicted_images[pairs[index]] if index in pairs else None for index in range(len(truth_images))]
    aligned = [
        image._replace(predictions=_keep_placeholder_texts(image.predictions))
        for image in align_images(truth_images, paired, images_path or ground_truth.path)
    ]
    if reason := find_validation_error([(image.ground_truth, image.size) for image in aligned]):
        raise InputError(f'{ground_truth.path}: nothing can be scored, since {reason}')
    detected = [(Regions(regions.polygons), size) for _, regions, size in aligned if len(regions.polygons)]
    if detected and (reason := find_validation_error(detected)):
        raise InputError(f'{predictions.path}: nothing can be scored, since {reason}')
    warnings = [
        *list_warnings([*truth_images, *predicted_images]),
        *[PAIRED_BY_NUMBER_WARNING] * pairing.by_number,
        *_describe_unpaired(truth_images, set(pairs), 'images have no predictions and count as missed'),
        *_describe_unpaired(predicted_images, set(pairs.values()), 'predictions have no truth and are left out'),
    ]
    return PairedImages(truth_images, paired, aligned, warnings)


def _keep_placeholder_texts(predictions: Regions) -> Regions:
    """Return `predictions` with `IGNORE_TEXT` no longer ignored, since detectors write it in place of a text."""
    flags = zip(predictions.ignored, predictions.texts, strict=True)
    return replace(predictions, ignored=[is_ignored and IGNORE_TEXT not in (text or '') for is_ignored, text in flags])


def _describe_unpaired(images: Sequence[AnnotatedImage], paired_indices: set[int], description: str) -> list[str]:
    names = [image.name.name for index, image in enumerate(images) if index not in paired_indices]
    return [f'{len(names)} {description}, such as {name}' for name in names[:1]]


def evaluate_label_files(
    ground_truth_path: Path,
    predictions_path: Path,
    protocol: str,
    min_score: float = float('-inf'),
    images_path: Path | None = None,
    row_format: RowFormat | None = None,
    split: str | None = None,
    lexicon_path: Path | None = None,
) -> EvaluationResult:
    """Return the metrics of `predictions_path` against `ground_truth_path` under `protocol`, at `min_score`.

    `images_path` is as in `pair_images`. `row_format` and `split` apply to the ground truth. `lexicon_path` is a word
    list for the spotting protocol.
    """
    if lexicon_path is not None and protocol != SPOTTING:
        raise InputError(f'a lexicon is only for the {SPOTTING} protocol')
    ground_truth = LabelSet.from_annotations(ground_truth_path, read_annotations(ground_truth_path, row_format), split)
    predictions_path = resolve_records_directory(predictions_path)
    predictions = LabelSet.from_annotations(predictions_path, read_annotations(predictions_path, are_predictions=True))
    pairing = pair_annotations(ground_truth.images, predictions.list_relative_names())
    images = pair_images(ground_truth, predictions, pairing, images_path)
    region_pairs, warnings = [(image.ground_truth, image.predictions) for image in images.aligned], [*images.warnings]
    with images.name_overlap_errors():
        if protocol == SPOTTING:
            # Imported lazily, so that the other protocols do not load RapidFuzz.
            from nask_core.evaluation.spotting import count_spotting_matches, describe_ignored_words, read_lexicon

            lexicon = None if lexicon_path is None else read_lexicon(lexicon_path)
            counts = count_spotting_matches(region_pairs, min_score, lexicon)
            warnings += describe_ignored_words(region_pairs, counts)
        else:
            comparisons = compare_regions(region_pairs, 0.5 if protocol == 'iou' else 0)
            counts = [PROTOCOLS[protocol](comparison, min_score) for comparison in comparisons]
    return EvaluationResult(aggregate_metrics(counts), len(region_pairs), warnings)
