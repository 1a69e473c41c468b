"""Writes the results of `nask detect` and `nask read`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nask_core.errors import InputError
from nask_core.io.generated_files import CROPS, VISUALIZATION
from nask_core.results.output_directory import OutputDirectory
from nask_core.results.record import PageRecord, read_record
from nask_core.runtime.executor import Outcome
from nask_core.visualization.polygons import draw_polygons


def write_detections(
    output_directory: OutputDirectory,
    outcome: Outcome,
    visible_polygons: Sequence[ArrayLike] | None = None,
    crop_renderer: Callable[[np.ndarray, ArrayLike], np.ndarray] | None = None,
) -> dict[str, Any]:
    """Write the `Detections` in `outcome` to `output_directory`, and return the record's JSON.

    The visualization shows `visible_polygons`, by default all. If crops are requested, `crop_renderer(image, polygon)`
    must return each one. If the stored record has edits, it is kept, and the images show its polygons.
    """
    if crop_renderer is None and CROPS in output_directory.requested_kinds:
        raise ValueError('crop_renderer is required when output_directory requests crops')
    source, image, detections = outcome
    files, polygons = output_directory.get_page_files(source.name), detections.polygons
    record = stored_record = output_directory.write_record(files, _build_record(output_directory, outcome))
    if stored_record is None:
        stored_record = read_record(files.record_path)
        try:
            polygons = visible_polygons = stored_record.parse_polygons()
        except InputError as error:
            raise InputError(f'{files.record_path}: {error}') from error
    renderers = {
        VISUALIZATION: partial(draw_polygons, image, polygons if visible_polygons is None else visible_polygons)
    }
    crop_renderers = [partial(crop_renderer, image, polygon) for polygon in polygons] if crop_renderer else []
    output_directory.write_images(files, stored_record, renderers, crop_renderers)
    return detections.to_json() if record is None or not output_directory.save_records else record.to_json()


def write_scene_text(output_directory: OutputDirectory, outcome: Outcome) -> dict[str, Any]:
    """Write the `SceneText` in `outcome` to `output_directory`, and return the record's JSON."""
    source, image, scene_text = outcome

    def render_visualization() -> np.ndarray:
        from nask_core.visualization.scene_text import draw_scene_text  # lazy, because `nask detect` needs no fonts

        return draw_scene_text(image, scene_text)

    files = output_directory.get_page_files(source.name)
    if (record := output_directory.write_record(files, _build_record(output_directory, outcome))) is None:
        return scene_text.to_json()
    output_directory.write_images(files, record, {VISUALIZATION: render_visualization})
    return record.to_json()


def _build_record(output_directory: OutputDirectory, outcome: Outcome) -> PageRecord:
    source, image, result = outcome
    return PageRecord.from_result(result.to_json(), output_directory.identify_source(source, image))
