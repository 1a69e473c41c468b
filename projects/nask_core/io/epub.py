"""List the page images of an EPUB in spine order, as EPUB 3.3 defines it. Nothing outside the book is read."""

import posixpath
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import PurePosixPath
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree

from nask_core.errors import InputError
from nask_core.io.documents import check_page_count
from nask_core.io.file_types import EPUB_CONTAINER_PATH, IMAGE_SUFFIXES
from nask_core.io.images import decode_image
from nask_core.io.sources import Entry, Source
from nask_core.io.text_parsing import decode_text

ENCRYPTION_PATH = 'META-INF/encryption.xml'
MARKUP_MEDIA_TYPES = 'application/xhtml+xml', 'image/svg+xml', 'text/html'
MAX_MARKUP_BYTES = 2**24  # of all documents together; a comic's page has about 600
MAX_NESTING_DEPTH = 2  # a page may embed an SVG file, which refers to the image
MAX_FALLBACK_COUNT = 4

_URL_ATTRIBUTES = {'img': 'src', 'image': 'href', 'object': 'data', 'embed': 'src', 'iframe': 'src'}
_NON_RENDERED_TAGS = 'head', 'title', 'desc', 'metadata', 'script', 'style'
_BACKGROUND_URL_PATTERN = re.compile(r"""background[^;]{0,99}?url\(\s*['"]?([^'"()]+)""")
_ABSOLUTE_URL_PATTERN = re.compile(r'\s*([a-zA-Z][a-zA-Z0-9+.-]*:|//)')
_HIDDEN_STYLE_PATTERN = re.compile(r'display\s*:\s*none')


class _ContentParser(HTMLParser):
    """Collects the embedded `urls` of an XHTML or SVG document in order, and whether it `has_text` of its own.

    An XML parser would reject the HTML entities and unclosed tags that reading systems accept.
    """

    def __init__(self) -> None:
        super().__init__()
        self.urls: list[str] = []
        self.has_text = False
        self._hidden_tag, self._hidden_depth = '', 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name.rpartition(':')[2]: value or '' for name, value in attrs}
        local_name, style = tag.rpartition(':')[2], attributes.get('style', '')
        if self._hidden_depth:
            self._hidden_depth += tag == self._hidden_tag
        elif local_name in _NON_RENDERED_TAGS or 'hidden' in attributes or _HIDDEN_STYLE_PATTERN.search(style):
            self._hidden_tag, self._hidden_depth = tag, int(tag != 'img')  # `img` may have no end tag
        else:
            self.urls += _BACKGROUND_URL_PATTERN.findall(style)
            if url := attributes.get(_URL_ATTRIBUTES.get(local_name, '')):
                self.urls.append(url)

    def handle_endtag(self, tag: str) -> None:
        if self._hidden_depth and tag == self._hidden_tag:
            self._hidden_depth -= 1

    def handle_data(self, data: str) -> None:
        self.has_text |= not self._hidden_depth and any(map(str.isalpha, data))


def _normalize_path(path: str) -> str:
    """Return the lookup key of `path`. The specification makes paths unique after this normalization."""
    return unicodedata.normalize('NFC', path).casefold()


def _resolve_url(url: str, document_path: str = '') -> str:
    """Return the path in the book of `url`, which is relative to the document at `document_path`."""
    path = unquote(re.split('[?#]', url.strip(), maxsplit=1)[0])
    return posixpath.normpath(posixpath.join('/', posixpath.dirname(document_path), path)).lstrip('/')


def _is_image_path(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in IMAGE_SUFFIXES


class _Book:
    """The files of an EPUB, whose `entries` have names relative to `root`."""

    def __init__(self, entries: Sequence[Entry], root: PurePosixPath) -> None:
        self._entries = {_normalize_path(str(entry.name.relative_to(root))): entry for entry in entries}
        self._remaining_bytes = MAX_MARKUP_BYTES
        self._encrypted_paths: set[str] = set()  # most books list only their fonts
        if _normalize_path(ENCRYPTION_PATH) in self._entries:
            references = self.parse_xml(ENCRYPTION_PATH).iterfind('.//{*}CipherReference')
            self._encrypted_paths = {_normalize_path(_resolve_url(element.get('URI', ''))) for element in references}

    def find_entry(self, path: str) -> Entry | None:
        """Return the file at `path`, or None. Raise `InputError` if it is encrypted."""
        if _normalize_path(path) in self._encrypted_paths:
            raise InputError('is protected by DRM')
        return self._entries.get(_normalize_path(path))

    def read_markup(self, path: str) -> bytes:
        """Return the content of the document at `path`, which counts toward `MAX_MARKUP_BYTES`."""
        if (entry := self.find_entry(path)) is None:
            raise InputError(f'is a corrupt EPUB: {path:.80} is missing')
        with entry.open() as file:
            content = file.read(self._remaining_bytes + 1)
        self._remaining_bytes -= len(content)
        if self._remaining_bytes < 0:
            raise InputError(f'has more than {MAX_MARKUP_BYTES // 2**20} MiB of markup')
        return content

    def parse_xml(self, path: str) -> Element:
        """Return the root element of the XML document at `path`."""
        content = self.read_markup(path)
        try:
            return ElementTree.fromstring(content.lstrip(b' \t\r\n'))
        except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two for encodings and entities
            raise InputError(f'is a corrupt EPUB: {path:.80} is invalid XML: {error}') from error

    def list_embedded_images(self, path: str, depth: int = 0) -> tuple[list[str], bool]:
        """Return the paths of the images in the document at `path`, and whether it has any other content."""
        if self.find_entry(path) is None:
            return [path], False  # reported as a missing page
        parser, content = _ContentParser(), self.read_markup(path)
        try:
            parser.feed(decode_text(content))
            parser.close()
        except (AssertionError, InputError):  # `HTMLParser` asserts on a malformed declaration
            return [], True
        image_paths, has_other_content = [], parser.has_text
        for url in parser.urls:
            embedded_path = _resolve_url(url, path)
            if _ABSOLUTE_URL_PATTERN.match(url):
                has_other_content = True
            elif not embedded_path.lower().endswith(('.svg', '.xhtml', '.html')):
                image_paths.append(embedded_path)
            elif depth < MAX_NESTING_DEPTH:
                nested_paths, has_nested_content = self.list_embedded_images(embedded_path, depth + 1)
                image_paths += nested_paths
                has_other_content |= has_nested_content or not nested_paths
            else:
                has_other_content = True
        return image_paths, has_other_content


def list_epub_pages(book_entry: Entry, entries: Sequence[Entry], root: PurePosixPath) -> list[Source[np.ndarray]]:
    """Return a source for each image that the spine of `book_entry` shows, numbered so that names sort in that order.

    `entries` are the book's files, with names relative to `root`. Content other than images gives one failing source.
    """
    book = _Book(entries, root)
    rootfile = book.parse_xml(EPUB_CONTAINER_PATH).find('.//{*}rootfile')  # the first is the default rendition
    if rootfile is None:
        raise InputError(f'is a corrupt EPUB: {EPUB_CONTAINER_PATH} names no package document')
    package_path = _resolve_url(rootfile.get('full-path', ''))
    package = book.parse_xml(package_path)
    manifest = {item.get('id'): item for item in package.iterfind('{*}manifest/{*}item')}
    image_paths: list[str] = []
    unread_count = empty_count = 0
    for item in _iterate_spine(package, manifest):
        path = _resolve_url(item.get('href', ''), package_path)
        is_markup = item.get('media-type') in MARKUP_MEDIA_TYPES
        page_paths, has_other_content = book.list_embedded_images(path) if is_markup else ([path], False)
        image_paths += page_paths
        unread_count += has_other_content
        empty_count += not (page_paths or has_other_content)
        check_page_count(len(image_paths))
    # A page with no content is blank, unless a style sheet gives it one of the images that no page refers to.
    manifest_paths = (
        _resolve_url(item.get('href', ''), package_path)
        for item in manifest.values()
        if 'cover-image' not in item.get('properties', '')
    )
    if {*map(_normalize_path, filter(_is_image_path, manifest_paths))} - {*map(_normalize_path, image_paths)}:
        unread_count += empty_count
    sources = [_build_page_source(book_entry, book, path, number) for number, path in enumerate(image_paths, 1)]
    if unread_count:
        message = f'only embedded images are read, and {unread_count:,} of its pages show more; convert it to a PDF'
        sources.append(replace(book_entry, name=book_entry.name / 'other content').to_failed_source(message))
    return sources or [book_entry.to_failed_source('holds no images')]


def _iterate_spine(package: Element, manifest: dict[str | None, Element]) -> Iterator[Element]:
    """Yield the manifest item of each entry in the spine of `package`, or its fallback if its type is unsupported."""
    references = package.findall('{*}spine/{*}itemref')
    check_page_count(len(references))
    for reference in references:
        if (item := manifest.get(reference.get('idref'))) is None:
            raise InputError(f'is a corrupt EPUB: its manifest has no item {reference.get("idref")!r:.80}')
        for _ in range(MAX_FALLBACK_COUNT):
            if item.get('media-type') not in MARKUP_MEDIA_TYPES and not _is_image_path(item.get('href', '')):
                item = manifest.get(item.get('fallback', ''), item)
        yield item


def _build_page_source(book_entry: Entry, book: _Book, path: str, number: int) -> Source[np.ndarray]:
    label = f'{book_entry.label}, page {number}'
    if (entry := book.find_entry(path)) is None:
        missing_entry = replace(book_entry, label=label, name=book_entry.name / f'{number:03d}')
        return missing_entry.to_failed_source(f'{path:.80} is not a file in the book')
    name = book_entry.name / f'{number:03d}_{entry.name.name}'
    return replace(entry, label=label, name=name, group=book_entry.group).to_source(decode_image)
