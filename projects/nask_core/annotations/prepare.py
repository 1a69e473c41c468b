"""Conversion of a published or exported dataset to MMOCR's JSON and a copy of its images."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

import numpy as np
import shapely

from nask_core.annotations.formats.format_detection import RowFormat
from nask_core.annotations.formats.labelme import from_base64
from nask_core.annotations.loading import (
    AnnotatedImage,
    FileParser,
    list_warnings,
    pair_annotations,
    read_annotations,
    to_stored_regions,
)
from nask_core.annotations.pairing import PAIRED_BY_NUMBER_WARNING, find_split, get_image_stem
from nask_core.annotations.schema import DETECTION_METAINFO, to_instance
from nask_core.annotations.validation import OUT_OF_BOUNDS_MESSAGE, ImageSize, find_validation_error, is_out_of_bounds
from nask_core.errors import InputError
from nask_core.geometry.polygons import repair_polygon, to_shapes
from nask_core.io.atomic_write import check_paths_absent, encode_json, write_all_or_none, write_once
from nask_core.io.file_types import DOCUMENT_SUFFIXES, IMAGE_SUFFIXES, UNSUPPORTED_SUFFIX_MESSAGES
from nask_core.io.images import read_header
from nask_core.io.planning import assign_unique_names
from nask_core.io.sources import Entry, Source, list_entries
from nask_core.io.text_parsing import parse_json
from nask_core.runtime.progress import track_progress
from nask_core.structures.page import Chain
from nask_core.structures.regions import Regions


@dataclass
class PreparationReport:
    """The counts, skipped images and error messages of one `prepare_dataset` call."""

    formats: Counter[str] = field(default_factory=Counter)  # image count by annotation format
    splits: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    unlabeled: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    has_images: bool = True


class _Sample(NamedTuple):
    format: str
    image: Source[bytes | None]  # loads None if the dataset has no images
    regions: Regions
    size: ImageSize
    links: tuple[Chain, ...]


def prepare_dataset(
    sources: Sequence[Path],
    output_directory: Path,
    parse: FileParser,
    split: str | None = None,
    row_format: RowFormat | None = None,
) -> PreparationReport:
    """Write `textdet_<split>.json` and `textdet_imgs/<split>/` under `output_directory`, and return a report.

    Args:
        sources: Files, directories and archives with annotations and images.
        output_directory: The dataset's root. No existing file in it is overwritten.
        parse: The parser of each annotation file. The links that it reads are written too.
        split: The split of all images. By default, 'train', 'val' or 'test' in a path decides, and otherwise 'train'.
        row_format: The format of files with one region per row. By default it is detected.
    """
    report = PreparationReport()
    annotated_images, image_files = _collect_inputs(
        sources, parse, row_format, output_directory / 'textdet_imgs', report
    )
    samples_by_split: dict[str, list[_Sample]] = defaultdict(list)
    for annotated, image_file in _pair_images(annotated_images, image_files, report):
        try:
            sample = _build_sample(annotated, image_file)
        except InputError as error:
            report.failures.append(str(error))
            continue
        image_path = PurePosixPath(image_file.group, image_file.name) if image_file else annotated.name
        samples_by_split[split or annotated.split or find_split(str(image_path.parent)) or 'train'].append(sample)

    reasons = {
        name: find_validation_error([(sample.regions, sample.size) for sample in samples])
        for name, samples in samples_by_split.items()
    }
    split_errors = [f'the {name} labels are unusable: {reason}' for name, reason in reasons.items() if reason]
    if split_errors and len(split_errors) == len(samples_by_split):
        raise InputError(split_errors[0])
    report.failures += split_errors
    json_paths = {name: output_directory / f'textdet_{name}.json' for name in samples_by_split if not reasons[name]}
    check_paths_absent(json_paths.values())
    # The JSON files are written last, so that an interrupted run can be repeated.
    write_all_or_none(
        {
            path: _copy_images(name, samples_by_split[name], output_directory, report)
            for name, path in json_paths.items()
        }
    )
    return report


def _collect_inputs(
    sources: Sequence[Path],
    parse: FileParser,
    row_format: RowFormat | None,
    excluded_directory: Path,
    report: PreparationReport,
) -> tuple[list[AnnotatedImage], list[Entry]]:
    """Return the annotations and the image files in `sources`, except those under `excluded_directory`."""
    annotated_images, image_files = [], []
    for path in dict.fromkeys(sources):
        if path.suffix.lower() not in IMAGE_SUFFIXES:
            annotation_set = read_annotations(path, row_format, [excluded_directory], parse=parse)
            annotated_images += annotation_set.images
            report.failures += annotation_set.failures
            report.warnings += list_warnings(annotation_set.images)
        for entry in list_entries(path, [excluded_directory]):
            if (suffix := entry.name.suffix.lower()) in IMAGE_SUFFIXES:
                image_files.append(entry)
            elif suffix in UNSUPPORTED_SUFFIX_MESSAGES or suffix in DOCUMENT_SUFFIXES:
                report.unlabeled.append(entry.label)
    if not annotated_images:
        raise InputError(report.failures[0] if report.failures else f'{sources[0]}: contains no labels')
    return annotated_images, image_files


def _pair_images(
    annotated_images: list[AnnotatedImage], image_files: list[Entry], report: PreparationReport
) -> Iterator[tuple[AnnotatedImage, Entry | None]]:
    """Yield each of `annotated_images` with its image file, or with None if the dataset has no images."""
    pairing = pair_annotations(annotated_images, [file.group / file.name for file in image_files])
    needing_files = [
        annotated
        for index, annotated in enumerate(annotated_images)
        if index in pairing.pairs or not annotated.annotations.embeds_image
    ]
    if pairing.is_mostly_unpaired(len(needing_files), len(image_files)):
        raise InputError(
            f'only {len(pairing.pairs)} of {len(needing_files)} labels, such as {needing_files[0].name.name}, '
            f'match the name of one of the {len(image_files)} images, such as {image_files[0].name.name}'
        )
    paired_indices = set(pairing.pairs.values())
    report.unlabeled[:0] = [file.label for index, file in enumerate(image_files) if index not in paired_indices]
    report.has_images = bool(image_files) or len(needing_files) < len(annotated_images)
    report.warnings += [PAIRED_BY_NUMBER_WARNING] * pairing.by_number
    for index, annotated in enumerate(annotated_images):
        if index in pairing.pairs:
            yield annotated, image_files[pairing.pairs[index]]
        elif annotated.annotations.embeds_image:
            file = annotated.file
            yield annotated, Entry(file.label, _infer_image_name(annotated), file.group, partial(_open_embedded, file))
        elif report.has_images:
            report.failures.append(f'{annotated.file.label}: found no image for {annotated.name.name}')
        else:
            yield annotated, None


@contextmanager
def _open_embedded(file: Source[bytes]) -> Iterator[IO[bytes]]:
    """Yield the image embedded in the LabelMe `file`, which is read again so that images do not stay in memory."""
    yield io.BytesIO(from_base64(parse_json(file.load())['imageData']))


def _infer_image_name(annotated: AnnotatedImage) -> PurePosixPath:
    has_suffix = annotated.name.suffix.lower() in IMAGE_SUFFIXES
    return PurePosixPath(annotated.name.name if has_suffix else f'{get_image_stem(annotated.name.name)}.jpg')


def _build_sample(annotated: AnnotatedImage, image_file: Entry | None) -> _Sample:
    annotations = annotated.annotations
    if image_file is not None:
        header = image_file.to_source(read_header).read()
        source = replace(image_file, name=PurePosixPath(image_file.name.name)).to_source(lambda file: file.read())
        regions = to_stored_regions(annotated, header)
        sample = _Sample(annotations.format, source, regions, header.size, annotations.links)  # type: ignore[arg-type]
    elif annotations.relative:
        raise InputError(f'{annotated.file.label}: YOLO coordinates are relative to the image size, so pass the image')
    else:
        placeholder: Source[bytes | None] = Source('', _infer_image_name(annotated), '', lambda: None)
        sample = _Sample(annotations.format, placeholder, annotations.regions, annotations.size, annotations.links)
    if is_out_of_bounds(sample.regions, sample.size):
        raise InputError(f'{annotated.file.label}: {OUT_OF_BOUNDS_MESSAGE}, {sample.image.name}')
    return sample


def _copy_images(split: str, samples: list[_Sample], output_directory: Path, report: PreparationReport) -> bytes:
    """Copy the images of `samples` into `output_directory`, and return the encoded JSON of `split`."""
    images, records = assign_unique_names([[sample.image for sample in samples]]), []
    for sample, image in track_progress([*zip(samples, images, strict=True)], f'Preparing {split}'):
        path = f'textdet_imgs/{split}/{image.name}'
        try:
            content = image.read()
        except InputError as error:
            report.failures.append(str(error))
            continue
        if content is not None:
            write_once(output_directory / path, content)
        size = {'width': round(sample.size[0]), 'height': round(sample.size[1])} if sample.size else {}
        records.append({'img_path': path, **size, **_build_labels(sample, report.splits[split])})
        report.formats[sample.format] += 1
    return encode_json({'metainfo': DETECTION_METAINFO, 'data_list': records})


def _build_labels(sample: _Sample, counts: Counter[str]) -> dict[str, Any]:
    """Return the `instances` of `sample`, repaired or dropped if invalid, and any `links`, and update `counts`."""
    counts['images'] += 1
    regions = sample.regions
    instances: list[dict[str, Any]] = []
    new_indices = {}
    rows = zip(regions.polygons, to_shapes(regions.polygons), regions.texts, regions.ignored, strict=True)
    for index, (polygon, shape, text, ignored) in enumerate(rows):
        # A valid polygon keeps its vertex order, on which some detectors' targets depend.
        is_valid = isinstance(shape, shapely.Polygon) and shape.area
        points, is_repaired = (np.asarray(polygon), False) if is_valid else repair_polygon(polygon)
        if points is None:
            counts['dropped'] += 1
        else:
            counts.update(regions=1, ignored=int(ignored), repaired=int(is_repaired))
            new_indices[index] = len(instances)
            instances.append(to_instance(points, text, ignored))
    chains = ([new_indices[index] for index in link if index in new_indices] for link in sample.links)
    links = [chain for chain in chains if len(chain) > 1]
    return {'instances': instances, **({'links': links} if links else {})}
