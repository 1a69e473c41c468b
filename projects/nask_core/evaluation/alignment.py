"""Conversion of an image's ground truth and predictions to one coordinate frame, despite EXIF rotation and units."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nask_core.annotations.loading import (
    AnnotatedImage,
    get_full_name,
    pair_annotations,
    to_absolute_coordinates,
    to_stored_regions,
)
from nask_core.annotations.schema import ImageAnnotations
from nask_core.annotations.validation import ImageSize
from nask_core.errors import InputError
from nask_core.evaluation.comparison import compare_regions
from nask_core.evaluation.limits import OverlapLimitError
from nask_core.evaluation.protocols import count_iou_matches
from nask_core.geometry.exif_orientation import get_display_size, to_stored_pixels
from nask_core.io.file_types import IMAGE_SUFFIXES
from nask_core.io.images import ImageHeader, read_header
from nask_core.io.sources import Source, build_file_entry, list_files
from nask_core.structures.regions import Regions

NOMINAL_IMAGE_SIZE = 1000.0, 1000.0  # overlap ratios between normalized coordinates are independent of the size
IMAGES_HINT = 'pass the images with --images'


class AlignedImage(NamedTuple):
    """One image's ground truth and predictions in the same coordinate frame, and the frame's size if it is known."""

    ground_truth: Regions
    predictions: Regions
    size: ImageSize


def align_images(
    ground_truth: list[AnnotatedImage], predictions: list[AnnotatedImage | None], images_path: Path
) -> list[AlignedImage]:
    """Return the regions of each of `ground_truth` and of its entry in `predictions`, in one coordinate frame.

    `images_path` is a directory or archive of the images, or a label file that names them. Only headers are read.
    """
    coordinate_systems = {
        (image.annotations.upright, image.annotations.relative) for image in (*ground_truth, *predictions) if image
    }
    headers = _find_image_headers(ground_truth, images_path) if len(coordinate_systems) > 1 else {}
    return [_align_image(image, predictions[index], headers.get(index)) for index, image in enumerate(ground_truth)]


def _find_image_headers(ground_truth: list[AnnotatedImage], path: Path) -> dict[int, Source[ImageHeader]]:
    """Return header sources by `ground_truth` index: of the images a label file at `path` names, or those in `path`."""
    if path.is_file() and any(image.annotations.image for image in ground_truth) and path.suffix.lower() != '.zip':
        image_paths = {
            index: path.parent / image.annotations.image
            for index, image in enumerate(ground_truth)
            if image.annotations.image
        }
        return {
            index: build_file_entry(file).to_source(read_header)
            for index, file in image_paths.items()
            if file.suffix.lower() in IMAGE_SUFFIXES and file.is_file()
        }
    files = [
        file for file in list_files(path, IMAGE_SUFFIXES, read_header) if file.name.suffix.lower() in IMAGE_SUFFIXES
    ]
    return {
        index: files[file_index]
        for index, file_index in pair_annotations(ground_truth, [*map(get_full_name, files)]).pairs.items()
    }


def _build_header(display_size: tuple[float, float], orientation: int) -> ImageHeader:
    # Each orientation either swaps the sides or does not, so the conversion is its own inverse.
    return ImageHeader(get_display_size((round(display_size[0]), round(display_size[1])), orientation), orientation)


def _get_recorded_header(*images: AnnotatedImage) -> ImageHeader | None:
    """Return the header that the first of `images` with a size and an orientation implies, or None."""
    for annotations in (image.annotations for image in images):
        if annotations.size and annotations.orientation:
            return _build_header(annotations.size, annotations.orientation)
    return None


def _align_image(
    ground_truth: AnnotatedImage, predictions: AnnotatedImage | None, header_source: Source[ImageHeader] | None
) -> AlignedImage:
    if predictions is None:
        regions = to_absolute_coordinates(ground_truth.annotations, NOMINAL_IMAGE_SIZE).regions
        return AlignedImage(regions, Regions(), None)
    if header := header_source.read() if header_source else _get_recorded_header(predictions, ground_truth):
        return AlignedImage(
            to_stored_regions(ground_truth, header), to_stored_regions(predictions, header), header.size
        )
    sizes = ground_truth.annotations.size, predictions.annotations.size
    if sizes[0] and sizes[1] and sizes[0] != sizes[1]:
        ground_truth_size, prediction_size = ('{:g} x {:g}'.format(*size) for size in sizes if size)
        hint = f'; for their EXIF rotation, {IMAGES_HINT}' if sizes[0] == sizes[1][::-1] else ''
        raise InputError(
            f'{predictions.file.label}: is for an image of {prediction_size}, '
            f'and its truth for one of {ground_truth_size}{hint}'
        )
    size = sizes[0] or sizes[1]
    if size is None and ground_truth.annotations.relative != predictions.annotations.relative:
        file = ground_truth.file if ground_truth.annotations.relative else predictions.file
        raise InputError(f"{file.label}: YOLO's coordinates are relative to the image size; {IMAGES_HINT}")
    first, second = (
        to_absolute_coordinates(image.annotations, size or NOMINAL_IMAGE_SIZE) for image in (ground_truth, predictions)
    )
    if size and first.upright != second.upright:
        displayed, stored = (first, second) if first.upright else (second, first)
        if _matches_only_when_rotated(displayed, stored, size):
            raise InputError(
                f'{predictions.file.label}: matches its truth only when rotated or mirrored, '
                f'as for a photo with an EXIF rotation; {IMAGES_HINT}'
            )
    return AlignedImage(first.regions, second.regions, size)


def _matches_only_when_rotated(
    displayed: ImageAnnotations, stored: ImageAnnotations, size: tuple[float, float]
) -> bool:
    """Return whether an EXIF orientation aligns `displayed` with `stored` far better, for an image of `size`.

    One region can match by coincidence, so the rotation must double the matches and add two, or match every region.
    """

    def count_matches(orientation: int) -> float:
        header = _build_header(size if displayed.size or orientation < 5 else size[::-1], orientation)
        rotated = Regions([to_stored_pixels(polygon, *header) for polygon in displayed.regions.polygons])
        return count_iou_matches(compare_regions([(Regions(stored.regions.polygons), rotated)], 0.5)[0]).recall_credit

    region_counts = len(displayed.regions.polygons), len(stored.regions.polygons)
    with suppress(OverlapLimitError):  # the evaluation reports it, with the file's name
        match_count = count_matches(1)
        min_matches = min(match_count + max(match_count, 2), max(region_counts))
        if match_count < min_matches <= min(region_counts):
            return any(count_matches(orientation) >= min_matches for orientation in range(2, 9))
    return False
