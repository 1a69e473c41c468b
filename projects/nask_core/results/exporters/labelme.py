"""Converts a page to the JSON of LabelMe and X-AnyLabeling: a text is a label, and a link is a group."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nask_core.annotations.schema import IGNORE_TEXT
from nask_core.results.record import AUXILIARY_KEYS, POLYGON_KEYS, RESULT_KEYS, PageRecord
from nask_core.structures.page import Chain, Page

FORMAT_VERSION = '5.0.0'
METADATA_KEY = 'nask'  # both editors preserve unknown keys
PLACEHOLDER_LABEL = '?'  # neither editor accepts an empty label


def to_shape_list(page: Page, words: Sequence[Chain], ignored_polygons: Sequence[np.ndarray]) -> list[dict[str, Any]]:
    """Return the shapes for the regions of `page` in the order of `words`, then for the (n, 2) `ignored_polygons`.

    The `group_id` of a linked word is its 1-based number.
    """
    regions = [
        (page.texts[index] or PLACEHOLDER_LABEL, page.polygons[index], number if len(word) > 1 else None)
        for number, word in enumerate(words, 1)
        for index in word
    ]
    return [
        {
            'label': label,
            'points': polygon.tolist(),
            'group_id': group_id,
            'description': '',
            'shape_type': 'polygon',
            'flags': {},
        }
        for label, polygon, group_id in (*regions, *((IGNORE_TEXT, polygon, None) for polygon in ignored_polygons))
    ]


def to_labelme(
    page: Page,
    words: Sequence[Chain],
    image_name: str,
    fingerprints: Sequence[str],
    ignored_polygons: Sequence[np.ndarray] = (),
    record: PageRecord | None = None,
) -> dict[str, Any]:
    """Return the LabelMe JSON with the shapes of `to_shape_list(page, words, ignored_polygons)`.

    It is for the image `image_name`, which has one of `fingerprints`. The result in the page's `record` is embedded, so
    that an import can tell which shapes were changed, and restore the scores and the reviews.
    """
    polygons = [page.polygons[index] for word in words for index in word]
    boxes = [np.concatenate([polygon.min(0), polygon.max(0)]).round(1).tolist() for polygon in polygons]
    metadata: dict[str, Any] = {'fingerprints': list(fingerprints), 'boxes': boxes}
    if record is not None:
        keys = RESULT_KEYS | AUXILIARY_KEYS
        content = {key: value for key, value in record.content.items() if key in keys}
        digests = {key: value for key, value in record.written_digests.items() if key in keys}
        metadata['record'] = replace(record, content=content, written_digests=digests).to_json()
    width, height = page.size or (None, None)
    return {
        'version': FORMAT_VERSION,
        'flags': {},
        'shapes': to_shape_list(page, words, ignored_polygons),
        'imagePath': image_name,
        'imageData': None,
        'imageHeight': height,
        'imageWidth': width,
        METADATA_KEY: metadata,
    }


def is_labelme(content: dict[str, Any]) -> bool:
    """Return whether the JSON `content` is a LabelMe file and not a page record."""
    return 'shapes' in content and content.keys().isdisjoint(POLYGON_KEYS)
