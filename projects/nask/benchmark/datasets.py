"""Reads and validates the test and validation sets of a benchmark."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nask_core.annotations.loading import read_annotations
from nask_core.errors import InputError
from nask_core.io.images import read_header
from nask_core.io.sources import build_file_entry
from nask_core.structures.regions import Regions

TEST_FILE_NAME, VALIDATION_FILE_NAME = 'textdet_test.json', 'textdet_val.json'


class BenchmarkSample(NamedTuple):
    """An image file with its annotations."""

    path: Path
    ground_truth: Regions
    pixel_count: int


@dataclass(frozen=True)
class BenchmarkDataset:
    """A test set, and the validation set on which its thresholds are selected."""

    path: Path  # of the test annotations, resolved
    test_samples: list[BenchmarkSample]
    validation_samples: list[BenchmarkSample]  # may be empty

    @property
    def name(self) -> str:
        """The name of its directory, followed by that of the annotation file unless it is the default one."""
        return self.path.parent.name + ('' if self.path.name == TEST_FILE_NAME else f'/{self.path.name}')


def resolve_test_annotations(data_path: Path) -> Path:
    """Return the resolved path of the test annotations in `data_path`, which is that file or its directory."""
    return (data_path / TEST_FILE_NAME if data_path.is_dir() else data_path).resolve()


def read_dataset(data_path: Path, validation_path: Path | None = None, limit: int | None = None) -> BenchmarkDataset:
    """Return the dataset at `data_path`, or raise `InputError` if its validation and test sets share an image.

    Args:
        data_path: The test set in MMOCR's JSON format, or a directory with `textdet_test.json`.
        validation_path: The validation set. The default is that directory's `textdet_val.json`, if it exists.
        limit: The maximum number of images from each set.
    """
    test_path = data_path / TEST_FILE_NAME if data_path.is_dir() else data_path
    if validation_path is None and (data_path / VALIDATION_FILE_NAME).is_file():
        validation_path = data_path / VALIDATION_FILE_NAME
    test_samples = _read_samples(test_path, limit)
    validation_samples = _read_samples(validation_path, limit) if validation_path else []
    test_images = {sample.path.resolve() for sample in test_samples}
    if common_paths := test_images.intersection(sample.path.resolve() for sample in validation_samples):
        raise InputError(
            f'{min(common_paths)} is in both {test_path} and {validation_path}: '
            'the validation set must not overlap the test set'
        )
    return BenchmarkDataset(resolve_test_annotations(data_path), test_samples, validation_samples)


def _read_samples(annotation_path: Path, limit: int | None) -> list[BenchmarkSample]:
    """Return the first `limit` samples in `annotation_path`, a file in MMOCR's JSON format.

    Every image is checked here, so that a missing one is reported before any detector runs.
    """
    dataset = read_annotations(annotation_path)
    if dataset.failures or not dataset.images or not all(image.annotations.image for image in dataset.images):
        raise InputError(
            dataset.failures[0]
            if dataset.failures
            else f'{annotation_path}: lists no images; nask prepare writes such a file'
        )
    samples = []
    for image in dataset.images[:limit]:
        path = annotation_path.parent / str(image.annotations.image)
        if not path.is_file():
            raise InputError(f'{path}: no such image')
        width, height = build_file_entry(path).to_source(read_header).read().size
        samples.append(BenchmarkSample(path, image.annotations.regions, width * height))
    return samples
