"""Loading of the annotations or predictions in a file, directory or ZIP archive, in any supported format."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from nask_core.annotations.formats.format_detection import RowFormat, detect_row_format
from nask_core.annotations.formats.row_formats import parse_rows
from nask_core.annotations.formats.rows import Row
from nask_core.annotations.pairing import Pairing, find_split, pair_by_name
from nask_core.annotations.parsing import SUFFIXES, parse_file
from nask_core.annotations.schema import ImageAnnotations
from nask_core.errors import InputError
from nask_core.geometry.exif_orientation import get_display_size, to_stored_pixels
from nask_core.io.archives import sanitize_relative_path
from nask_core.io.images import ImageHeader
from nask_core.io.sources import Source, list_files
from nask_core.structures.regions import Regions

SKIPPED_STEMS = ('readme', 'license', 'licence', 'classes', 'notes')
MAX_BYTES = 2**24
MAX_DATASET_BYTES = 2**30  # for the formats in which one file can annotate a whole dataset
SINGLE_IMAGE_SUFFIXES = '.gt', '.mat'

FileParser = Callable[[bytes, str], tuple[ImageAnnotations, ...] | list[Row]]  # as `parse_file`


@dataclass(frozen=True)
class AnnotatedImage:
    """One image's annotations, with the file that they came from."""

    file: Source[bytes]
    name: PurePosixPath  # of the image: the input's name, then the path within it, without an annotation suffix
    annotations: ImageAnnotations
    split: str | None  # from the annotation file's path; MMOCR's validation images are in a directory named train


@dataclass
class AnnotationSet:
    """The annotated images of one input, and an error message for each file that failed to parse."""

    images: list[AnnotatedImage] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def _read_bounded(file: IO[bytes]) -> bytes:
    content = file.read(2**12)
    # Rows of numbers annotate one image, whereas JSON or XML may annotate a whole dataset.
    may_be_dataset = set(content) & set(b'{<') and not file.name.endswith(SINGLE_IMAGE_SUFFIXES)
    max_bytes = MAX_DATASET_BYTES if may_be_dataset else MAX_BYTES
    while len(content) <= max_bytes and (chunk := file.read(max(len(content), 2**16))):
        content += chunk
    if len(content) > max_bytes:
        raise InputError(f'larger than {max_bytes // 2**20} MiB')
    return content


def get_full_name(source: Source) -> PurePosixPath:
    """Return the name of `source` prefixed with its input's name, which may be the only indication of the split."""
    return source.group / source.name


def read_annotations(
    path: Path,
    row_format: RowFormat | None = None,
    skip: Collection[Path] = (),
    are_predictions: bool = False,
    parse: FileParser = parse_file,
    suffixes: Collection[str] = SUFFIXES,
) -> AnnotationSet:
    """Return the annotations under `path`. A file that fails to parse is reported in the result's `failures`.

    Args:
        path: A file, directory or ZIP archive.
        row_format: The format of files with one region per row. By default it is detected per directory.
        skip: Directories to exclude.
        are_predictions: Whether format detection may interpret a row's last number as a score.
        parse: The parser of each file's content and lowercase suffix.
        suffixes: Those of the files to read in a directory or archive.
    """
    result = AnnotationSet()
    row_files_by_directory: dict[PurePosixPath, list[tuple[Source, list[Row]]]] = defaultdict(list)
    for file in list_files(path, suffixes, _read_bounded, skip):
        if file.name.name.lower().partition('.')[0] in SKIPPED_STEMS and file.label != str(path):
            continue
        try:
            parsed = Source(file.label, file.name, file.group, partial(_parse_source, file, parse)).read()
            if isinstance(parsed, tuple):
                result.images += _resolve_image_names(file, parsed)
            else:
                row_files_by_directory[file.name.parent].append((file, parsed))
        except InputError as error:
            result.failures.append(str(error))
    for row_files in row_files_by_directory.values():
        file_names, all_rows = [file.name.name for file, _ in row_files], [row for _, rows in row_files for row in rows]
        directory_format = row_format or detect_row_format(file_names, all_rows, are_predictions)
        for file, rows in row_files:
            try:
                result.images += _resolve_image_names(file, (_check_pixel_units(parse_rows(rows, directory_format)),))
            except InputError as error:
                result.failures.append(f'{file.label}: {error}')
    return result


def list_warnings(images: Sequence[AnnotatedImage]) -> list[str]:
    """Return each distinct warning of the parsers of `images`, prefixed with a file that it applies to."""
    labels = {image.annotations.warning: image.file.label for image in reversed(images) if image.annotations.warning}
    return [f'{label}: {warning}' for warning, label in labels.items()]


def _parse_source(file: Source[bytes], parse: FileParser) -> tuple[ImageAnnotations, ...] | list[Row]:
    parsed = parse(file.load(), file.name.suffix.lower())
    return tuple(map(_check_pixel_units, parsed)) if isinstance(parsed, tuple) else parsed


def _check_pixel_units(annotations: ImageAnnotations) -> ImageAnnotations:
    """Return `annotations`, or raise `InputError` if they have normalized coordinates in a format that uses pixels."""
    polygons = annotations.regions.polygons
    if not annotations.relative and len(polygons) and np.max(polygons[0]) < 1.1:
        coordinates = np.concatenate([*map(np.ravel, polygons)])
        if coordinates.max() < 1.1 and (coordinates % 1).any():
            raise InputError(f'coordinates are normalized to [0, 1], but the {annotations.format} format needs pixels')
    return annotations


def _resolve_image_names(file: Source, images: tuple[ImageAnnotations, ...]) -> Iterator[AnnotatedImage]:
    """Yield each of `images` with the image name and the split that follow from its content and from `file`."""
    base_name = _get_base_name(file)
    for annotations in images:
        if annotations.image is None:
            name, split_path = base_name, base_name.parent
        elif annotations.is_sidecar:
            name = sanitize_relative_path(posixpath.normpath(f'{base_name.parent}/{annotations.image}'))
            split_path = base_name.parent
        else:
            name, split_path = base_name / sanitize_relative_path(annotations.image), base_name
        yield AnnotatedImage(file, name if name.name else base_name, annotations, find_split(str(split_path)))


def _get_base_name(file: Source) -> PurePosixPath:
    return get_full_name(file).with_suffix('')


def pair_annotations(images: Sequence[AnnotatedImage], names: Sequence[PurePosixPath]) -> Pairing:
    """Return the pairing of `images` with `names`, as `pair_by_name` does.

    A sidecar file whose stated image is missing pairs by its own name, since both files may have been renamed.
    An uploaded image pairs with the annotation tool's copy, or with the original before the tool sanitized its name.
    """
    pairing = pair_by_name([image.name for image in images], names)
    indexed = list(enumerate(images))
    sidecars = {index: _get_base_name(image.file) for index, image in indexed if image.annotations.is_sidecar}
    pairing = _pair_remaining(pairing, sidecars, names)
    copies = {index: PurePosixPath(name) for index, image in indexed if (name := image.annotations.uploaded_name)}
    if not copies:
        return pairing
    # Django, which stores Label Studio's uploads, keeps only these characters of a file name.
    sanitized_names = [name.parent / re.sub(r'[^-\w.]', '', name.name.replace(' ', '_')) for name in names]
    pairing = _pair_remaining(pairing, copies, names)
    return _pair_remaining(pairing, {index: images[index].name for index in copies}, sanitized_names)


def _pair_remaining(pairing: Pairing, aliases: dict[int, PurePosixPath], names: Sequence[PurePosixPath]) -> Pairing:
    """Return `pairing`, extended by pairing the `aliases` of unpaired indices with the unpaired `names`."""
    first_indices = [index for index in aliases if index not in pairing.pairs]
    second_indices = sorted(set(range(len(names))) - set(pairing.pairs.values()))
    added = pair_by_name([aliases[index] for index in first_indices], [names[index] for index in second_indices], False)
    added_pairs = {first_indices[first]: second_indices[second] for first, second in added.pairs.items()}
    return pairing._replace(pairs={**pairing.pairs, **added_pairs})


def to_absolute_coordinates(annotations: ImageAnnotations, size: tuple[float, float]) -> ImageAnnotations:
    """Return `annotations` in pixels, for an image displayed at `size` = (width, height)."""
    if not annotations.relative:
        return annotations
    polygons = [np.multiply(polygon, size).round(2) for polygon in annotations.regions.polygons]
    return replace(annotations, regions=replace(annotations.regions, polygons=polygons), size=size, relative=False)


def to_stored_regions(image: AnnotatedImage, header: ImageHeader) -> Regions:
    """Return the regions of `image` before the EXIF rotation in `header`, as datasets and training expect them."""
    display_size = get_display_size(*header)
    annotations = to_absolute_coordinates(image.annotations, display_size)
    regions, size = annotations.regions, annotations.size
    if size not in (None, header.size, display_size):
        stated, actual = (f'{width:g} x {height:g}' for width, height in (size or display_size, display_size))
        raise InputError(f'{image.file.label}: is for an image of {stated}, but the image is {actual}')
    is_upright = annotations.upright if size is None or display_size == header.size else size == display_size
    if not is_upright or header.orientation == 1:
        return regions
    return replace(regions, polygons=[to_stored_pixels(polygon, *header) for polygon in regions.polygons])
