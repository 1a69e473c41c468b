"""Keeps one generated image consistent with its page's record."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nask_core.io.atomic_write import write_atomically
from nask_core.io.generated_files import MASK, SOURCE_COPY, VISUALIZATION, ProvenanceTag, encode_tagged_image, read_tag
from nask_core.results.provenance import compute_digest
from nask_core.results.record import POLYGON_KEYS, RESULT_KEYS, PageRecord
from nask_core.structures.page import Page
from nask_core.visualization.links import draw_links

Renderer = Callable[[], np.ndarray | bytes]  # returns pixels, or a file in the format of the target path
MaskFunction = Callable[[str, np.ndarray, Sequence[np.ndarray]], np.ndarray]  # of a kind, a BGR image and polygons

STROKES, REGIONS = 'strokes', 'regions'  # the kinds of mask


def build_comic_renderers(
    page: Page, image: np.ndarray, mask_path: Path, mask_kind: str | None, mask_renderer: MaskFunction
) -> tuple[dict[str, Renderer], dict[str, str]]:
    """Return, by kind of image, the renderers and the styles for the visualization and the mask of `page`.

    Args:
        page, image: The regions, and their BGR image.
        mask_path, mask_kind: The mask's file and kind. The default kind is that of the existing file.
        mask_renderer: Renders either kind.
    """
    if mask_kind is None:
        tag = read_tag(mask_path)
        mask_kind = STROKES if tag is not None and tag.content_digest.startswith(STROKES) else REGIONS
    renderers: dict[str, Renderer] = {
        VISUALIZATION: partial(draw_links, page, page.links, image),
        MASK: partial(mask_renderer, mask_kind, image, page.polygons),
    }
    return renderers, {MASK: STROKES if mask_kind == STROKES else ''}


def update_image(
    path: Path, kind: str, record: PageRecord, render: Renderer | None, style: str, is_user_file: Callable[[], bool]
) -> None:
    """Render the image at `path` unless its tag is current. If it cannot be rendered, delete a stale file.

    Args:
        path: The image file.
        kind: The kind of image, which determines the fields of `record` that it depends on.
        record: The page's stored record.
        render: Returns the image, or is None if the run cannot render this kind.
        style: The name of the rendering style, or ''.
        is_user_file: Returns whether the file must be kept. It is called again just before the file is changed.
    """
    if is_user_file():
        return
    rendered_keys = {VISUALIZATION: sorted(RESULT_KEYS), SOURCE_COPY: []}.get(kind, POLYGON_KEYS)
    digest = compute_digest([record.content[key] for key in rendered_keys if key in record.content])
    tag = ProvenanceTag(record.source.fingerprint if record.source else 'unknown', style + digest)
    if (previous_tag := read_tag(path)) == tag:
        return
    is_stale = (
        previous_tag is None
        or previous_tag.fingerprint != tag.fingerprint
        or not previous_tag.content_digest.endswith(digest)
    )
    try:
        if render is not None:
            content = encode_tagged_image(path.suffix, render(), tag)
            if not is_user_file():  # again, because rendering takes time
                write_atomically(path, content)
            is_stale = False
    finally:
        if is_stale and path.is_file() and not is_user_file():
            path.unlink()
