"""Read and pair the labeled or predicted comic pages in COO's XML, page records, LabelMe files and MMOCR's JSON."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from nask_core.annotations.formats import coo_xml
from nask_core.annotations.formats.json_formats import parse_json_annotations
from nask_core.annotations.formats.labelme import group_indices
from nask_core.annotations.formats.rows import Row, iterate_lines
from nask_core.annotations.loading import MAX_BYTES, pair_annotations, read_annotations
from nask_core.annotations.pairing import Pairing
from nask_core.annotations.parsing import parse_file
from nask_core.annotations.schema import ImageAnnotations, to_annotation, to_regions, to_size
from nask_core.errors import InputError
from nask_core.evaluation.label_files import LabelSet, resolve_records_directory
from nask_core.io.text_parsing import decode_text, parse_json, read_text
from nask_core.results.exporters.labelme import METADATA_KEY, is_labelme
from nask_core.results.labelme_corrections import from_labelme
from nask_core.results.merging import CorrectedResult, apply_corrections, apply_edits
from nask_core.results.record import PageRecord
from nask_core.structures.page import Chain, parse_links

BOOK_FORMAT = 'coo-xml'


@dataclass(frozen=True)
class ComicAnnotations(ImageAnnotations):
    """A page's annotations with the texts of its words."""

    word_texts: dict[Chain, str] = field(default_factory=dict)  # by default, a word's text joins its regions' texts


def read_comic_pages(path: Path, split: str | None = None) -> LabelSet:
    """Return the pages of the file, directory or archive at `path`, with links where a format has them.

    `split` selects the books in COO's `books_<split>.txt`, or else the files that are not named for another split.
    """
    path = resolve_records_directory(path)
    annotations = read_annotations(path, parse=parse_comic_file, suffixes=('.json', '.xml'))
    if split and any(image.annotations.format == BOOK_FORMAT for image in annotations.images):
        titles = _read_split_titles(path, split)
        annotations.images = [image for image in annotations.images if image.name.parent.name in titles]
        if not annotations.images and not annotations.failures:
            raise InputError(f'{path}: holds no book of the {split} split')
        split = None
    return LabelSet.from_annotations(path, annotations, split)


def _read_split_titles(path: Path, split: str) -> set[str]:
    for directory in (path, *path.resolve().parents)[:3]:
        if (list_path := directory / f'books_{split}.txt').is_file():
            return {line.strip() for _, line in iterate_lines(read_text(list_path, MAX_BYTES))}
    raise InputError(f'{path}: found no books_{split}.txt, which lists the titles of the {split} split')


def parse_comic_file(content: bytes, suffix: str) -> tuple[ImageAnnotations, ...] | list[Row]:
    """Return the pages in the `content` of a file with the lowercase `suffix`, as `parse_file` does, with links."""
    if suffix == '.xml':
        return tuple(_parse_book(content))
    if suffix != '.json':
        return parse_file(content, suffix)
    return _parse_comic_document(parse_json(decode_text(content)))


def parse_file_with_links(content: bytes, suffix: str) -> tuple[ImageAnnotations, ...] | list[Row]:
    """Return what `parse_file` does for `content` and `suffix`, with the links of the files that have any."""
    return parse_file(content, suffix, _parse_document_with_links)


def _parse_document_with_links(value: Any) -> Sequence[ImageAnnotations]:
    keys = value.keys() if isinstance(value, dict) else set()
    if 'data_list' in keys or {'det_polygons', 'links'} <= keys or {'shapes', METADATA_KEY} <= keys:
        return _parse_comic_document(value)
    images = parse_json_annotations(value)
    if 'shapes' in keys and images[0].is_sidecar:  # any other LabelMe file, whose shapes need not be sound effects
        groups = group_indices([shape.get('group_id') for shape in value['shapes']])
        return [replace(images[0], links=tuple(group for group in groups if len(group) > 1))]
    return images


def _parse_comic_document(value: Any) -> tuple[ImageAnnotations, ...]:
    images = parse_json_annotations(value)
    if isinstance(value, dict) and 'data_list' in value:
        return tuple(map(_add_links, images, value['data_list']))
    if isinstance(value, dict) and is_labelme(value):
        return (_apply_result(images[0], apply_corrections(from_labelme(value))),)
    if isinstance(value, dict) and {'det_polygons', 'rec_texts'} <= value.keys():
        return (_apply_result(images[0], apply_edits(PageRecord.from_json(value))),)
    return tuple(images)


def _parse_book(content: bytes) -> Iterator[ComicAnnotations]:
    try:
        book = coo_xml.parse_book(io.BytesIO(content), '')
    except coo_xml.AnnotationError as error:
        raise InputError(str(error).lstrip(':, ')) from error
    for page in book.pages:
        regions = to_regions(to_annotation(region.polygon, region.text) for region in page.regions)
        path, size = coo_xml.get_image_path(Path(), book.title, page).as_posix(), to_size(page.width, page.height)
        links = parse_links([list(link.parts) for link in page.links], len(page.regions))
        yield ComicAnnotations(BOOK_FORMAT, regions, path, size, links=links)


def _add_links(image: ImageAnnotations, entry: dict[str, Any]) -> ImageAnnotations:
    try:
        return replace(image, links=parse_links(entry.get('links') or [], len(image.regions.polygons)))
    except InputError as error:
        raise InputError(f'{image.image!r:.80}: {error}') from error


def _apply_result(image: ImageAnnotations, result: CorrectedResult) -> ComicAnnotations:
    """Return `image` with the regions, links and words of `result`, in which a user's edits are applied."""
    page, chains = result.to_labeled_page()
    annotations = [
        to_annotation(polygon, text, False, score)
        for polygon, text, score in zip(page.polygons, page.texts, result.det_scores, strict=True)
    ]
    annotations += [to_annotation(polygon, None, True) for polygon in result.corrections.ignored_polygons]
    word_texts = {chain: word['text'] for chain, word in zip(chains, result.words, strict=True)}
    image = replace(image, regions=to_regions(annotations), links=page.links)
    return ComicAnnotations(**vars(image), word_texts=word_texts)


def pair_pages(ground_truth: LabelSet, predictions: LabelSet) -> Pairing:
    """Return the pairing of `ground_truth` with `predictions` by name. Pages of different books never pair."""
    names = predictions.list_relative_names()
    truth_groups = _group_by_directory(ground_truth.list_relative_names())
    prediction_groups = _group_by_directory(names)
    titles = truth_groups.keys() & prediction_groups.keys()
    has_books = any(image.annotations.format == BOOK_FORMAT for image in ground_truth.images)
    if not titles and ('' in prediction_groups or not has_books):
        return pair_annotations(ground_truth.images, names)
    # Every book has a page 000, so names are compared within a title.
    pairs = {}
    for title in titles:
        truth_indices, indices = truth_groups[title], prediction_groups[title]
        images = [ground_truth.images[index] for index in truth_indices]
        for first, second in pair_annotations(images, [names[index] for index in indices]).pairs.items():
            pairs[truth_indices[first]] = indices[second]
    return Pairing(pairs)


def _group_by_directory(names: Sequence[PurePosixPath]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for index, name in enumerate(names):
        groups[name.parent.name.casefold()].append(index)
    return groups
