"""Dispatch of an annotation file's content to the parser of its format."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from nask_core.annotations.formats import json_formats, totaltext, xml_formats
from nask_core.annotations.formats.rows import Row, iterate_lines, split_rows
from nask_core.annotations.schema import ImageAnnotations
from nask_core.io.file_types import IMAGE_SUFFIXES
from nask_core.io.text_parsing import decode_text, parse_json

SUFFIXES = ('.csv', '.gt', '.json', '.jsonl', '.mat', '.tsv', '.txt', '.xml')


def parse_file(
    content: bytes,
    suffix: str,
    parse_document: Callable[[Any], Iterable[ImageAnnotations]] = json_formats.parse_json_annotations,
) -> tuple[ImageAnnotations, ...] | list[Row]:
    """Return the annotations of each image in the `content` of a file with the lowercase `suffix`.

    A file with one region per row returns its rows instead, since their format is detected per directory.
    `parse_document` parses the decoded value of a JSON file.
    """
    if suffix == '.mat':
        return (totaltext.parse_mat(content),)
    if suffix == '.xml':
        return tuple(xml_formats.parse_xml(content))
    text = decode_text(content)
    if json_formats.has_json_lines(text):
        return tuple(json_formats.parse_json_lines(text))
    if suffix in ('.json', '.jsonl') or re.match(r'\s*\{', text):
        return tuple(parse_document(parse_json(text)))
    if totaltext.is_totaltext(text):
        return (totaltext.parse_txt(text),)
    rows = split_rows(text)
    return () if rows and not any(row.numbers for row in rows) and _is_image_list(text) else rows


def _is_image_list(text: str) -> bool:
    """Return whether `text` lists images, like YOLO's train.txt or PPOCRLabel's fileState.txt and rec_gt.txt."""
    suffixes = (re.search(r'\.\w+$', line.partition('\t')[0]) for _, line in iterate_lines(text))
    return all(suffix and suffix[0].lower() in IMAGE_SUFFIXES for suffix in suffixes)
