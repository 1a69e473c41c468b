"""COO's annotations: one XML file per book, and the lists of books in each split."""

import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

import numpy as np
from defusedxml import ElementTree

from nask_core.annotations.schema import MAX_REGIONS, to_points
from nask_core.errors import InputError

REGION_TAG = 'onomatopoeia'
LINK_TAGS = ('onomatopoeia_link1', 'onomatopoeia_link2')


class AnnotationError(ValueError):
    """An invalid COO annotation file. The message names the file, and the page and ID where they apply."""


@dataclass(frozen=True, eq=False)
class Region:
    """One sound effect, or one fragment of a split sound effect."""

    id: str
    polygon: np.ndarray  # (N, 2) pixels; the vertex order does not indicate the reading direction
    text: str


@dataclass(frozen=True)
class Link:
    """The fragments of one split sound effect."""

    id: str
    parts: tuple[int, ...]  # indices into the page's regions, in reading order


@dataclass(frozen=True)
class BookPage:
    """The annotations of one page image."""

    index: int
    width: int  # as declared, which is 0 on some pages
    height: int
    regions: tuple[Region, ...]
    links: tuple[Link, ...]


@dataclass(frozen=True)
class Book:
    """The content of one XML file."""

    title: str
    pages: tuple[BookPage, ...]


def get_image_path(image_directory: Path, title: str, page: BookPage) -> Path:
    """Return the image path of `page` in the book `title`, in Manga109's layout under `image_directory`."""
    return image_directory / title / f'{page.index:03d}.jpg'


def read_split(path: str | os.PathLike) -> list[str]:
    """Return the book titles in the list at `path`, such as `books_test.txt`."""
    return [line.strip() for line in Path(path).read_text(encoding='utf-8-sig').splitlines() if line.strip()]


def read_book(path: str | os.PathLike) -> Book:
    """Return the book in the XML file at `path`, or raise `AnnotationError` if it is invalid."""
    return parse_book(path, str(path))


def parse_book(file: str | os.PathLike | IO[bytes], label: str) -> Book:
    """Return the book in the XML `file`. `label` names it in errors, and its stem is the default title."""
    try:
        root = ElementTree.parse(file).getroot()
    except (ParseError, ValueError, LookupError) as error:
        raise AnnotationError(f'{label}: invalid XML: {error}') from error
    if root.tag != 'book':
        raise AnnotationError(f'{label}: the root element must be <book>, got <{root.tag}>')
    pages = tuple(_parse_page(page, f'{label}, page {page.get("index")}') for page in root.iter('page'))
    return Book(root.get('title') or Path(label).stem, pages)


def book_to_xml(book: Book) -> bytes:
    """Return `book` as UTF-8 XML, with coordinates rounded to integers as in COO."""
    root = Element('book', title=book.title)
    pages_element = SubElement(root, 'pages')
    for page in book.pages:
        element = SubElement(
            pages_element, 'page', index=str(page.index), width=str(page.width), height=str(page.height)
        )
        for region in page.regions:
            points = region.polygon.round().astype(int)
            coordinates = {
                f'{axis}{index}': str(point[axis_index])
                for index, point in enumerate(points)
                for axis_index, axis in enumerate('xy')
            }
            SubElement(element, REGION_TAG, {'id': region.id, **coordinates}).text = region.text
        for link in page.links:
            region_ids = {f'link{index}': page.regions[part].id for index, part in enumerate(link.parts)}
            SubElement(element, LINK_TAGS[0], {'id': link.id, **region_ids})
    indent(root)
    return tostring(root, 'utf-8', xml_declaration=True)


def _parse_page(page: Element, error_context: str) -> BookPage:
    try:
        index, width, height = (int(page.attrib[name]) for name in ('index', 'width', 'height'))
    except (KeyError, ValueError) as error:
        raise AnnotationError(f'{error_context}: index, width and height must be integers') from error
    regions = tuple(_parse_region(element, error_context) for element in page if element.tag == REGION_TAG)
    if len(regions) > MAX_REGIONS:
        raise AnnotationError(f'{error_context}: a page may have at most {MAX_REGIONS} regions, got {len(regions)}')
    indices_by_id: dict[str, int] = {}
    for region_index, region in enumerate(regions):
        if indices_by_id.setdefault(region.id, region_index) != region_index:
            raise AnnotationError(f'{error_context}, id {region.id}: two regions have this id')
    links = tuple(_parse_link(element, indices_by_id, error_context) for element in page if element.tag in LINK_TAGS)
    return BookPage(index, width, height, regions, links)


def _get_numbered_attributes(element: Element, prefix: str) -> list[str]:
    """Return the attributes `prefix`0, `prefix`1, ... of `element`, in order. A gap raises `KeyError`."""
    attributes = element.attrib
    return [attributes[name] for name in _list_numbered_names(tuple(attributes), prefix)]


@lru_cache(maxsize=512)  # a book's elements have few distinct sets of attribute names
def _list_numbered_names(names: tuple[str, ...], prefix: str) -> list[str]:
    count = sum(bool(re.fullmatch(rf'{prefix}\d+', name)) for name in names)
    return [f'{prefix}{index}' for index in range(count)]


def _parse_region(element: Element, error_context: str) -> Region:
    try:
        xs, ys = _get_numbered_attributes(element, 'x'), _get_numbered_attributes(element, 'y')
        polygon = np.array([(float(x), float(y)) for x, y in zip(xs, ys, strict=True)])
        if not len(polygon) or not np.isfinite(polygon).all():
            raise ValueError('the polygon is empty or not finite')
        return Region(element.attrib['id'], to_points(polygon), (element.text or '').strip())
    except InputError as error:
        raise AnnotationError(f'{error_context}, id {element.get("id")}: {error}') from error
    except (KeyError, ValueError) as error:
        raise AnnotationError(
            f'{error_context}, id {element.get("id")}: needs an id and finite coordinates x0, y0, x1, y1...'
        ) from error


def _parse_link(element: Element, indices_by_id: dict[str, int], error_context: str) -> Link:
    try:
        link_id = element.attrib['id']
        link = Link(link_id, tuple(indices_by_id[part] for part in _get_numbered_attributes(element, 'link')))
    except KeyError as error:
        raise AnnotationError(
            f'{error_context}, id {element.get("id")}: the link needs {error}, which is missing'
        ) from error
    if len(link.parts) < 2 or len(set(link.parts)) < len(link.parts):
        raise AnnotationError(f'{error_context}, id {link.id}: a link must join two or more distinct regions')
    return link
