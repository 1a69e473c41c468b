"""Draws a comic page's regions and texts, with an arrow for each link."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from nask_core.io.inputs import list_sources
from nask_core.structures.page import Chain, Page
from nask_core.visualization.captions import Caption, compute_font_size, draw_captions
from nask_core.visualization.polygons import draw_polygons

ARROW_COLOR = (200, 0, 160)  # BGR
MAX_BLANK_SIDE = 4000  # pixels, for a page without an image
MARGIN = 40  # pixels


def read_background(page: Page) -> np.ndarray | None:
    """Return the BGR image of `page`, or None if it has no `img_path`."""
    return list_sources(page.img_path, 0)[0].read() if page.img_path else None


def draw_links(page: Page, links: Sequence[Chain], image: np.ndarray | None = None) -> np.ndarray:
    """Return a copy of the BGR `image`, or a white canvas, with the regions of `page` and arrows along `links`.

    The caption of a link's first region also shows the whole word.
    """
    polygons = page.polygons
    if image is None:
        size = np.array(page.size or np.concatenate([np.zeros((1, 2)), *polygons]).max(0) + MARGIN)
        scale = min(MAX_BLANK_SIDE / size.max(), 1)
        image = np.full((*np.ceil(size[::-1] * scale).astype(int), 3), 255, np.uint8)
        polygons = tuple(polygon * scale for polygon in polygons)
    polygons = tuple(polygon.clip(-MARGIN, np.add(image.shape[1::-1], MARGIN)) for polygon in polygons)
    canvas = draw_polygons(image, polygons)
    font_size = compute_font_size(canvas)

    for link in links:
        for tail, head in pairwise(polygons[index].mean(0).round().astype(int) for index in link):
            tip_ratio = min(0.7 * font_size / max(np.hypot(*(head - tail)), 1), 0.5)
            for color, width in (((255, 255, 255), font_size // 8 + 4), (ARROW_COLOR, font_size // 8 + 1)):
                cv2.arrowedLine(canvas, tail.tolist(), head.tolist(), color, width, cv2.LINE_AA, tipLength=tip_ratio)

    suffixes = {link[0]: f' ({page.join_texts(link)})' for link in links}
    linked_regions = {index for link in links for index in link}
    captions = [
        Caption(
            polygon, text + suffixes.get(index, ''), font_size, ARROW_COLOR if index in linked_regions else (0, 0, 0)
        )
        for index, (polygon, text) in enumerate(zip(polygons, page.texts, strict=True))
    ]
    return draw_captions(canvas, captions)
