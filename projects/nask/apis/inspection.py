"""Visualizes the intermediate outputs of each stage of a NASK model."""

import cv2
import numpy as np
import torch
from mmengine.dataset import pseudo_collate

from nask.apis.acceleration import create_autocast_context
from nask.apis.backend import TorchDetectionBackend
from nask.apis.inferencer import NASKInferencer
from nask.models.postprocessors.fox_postprocessor import extract_center_lines
from nask_core.detection.polygon_decoder import ROI_BATCH_SIZE
from nask_core.errors import ModelError
from nask_core.geometry.rectangles import to_rois
from nask_core.visualization.polygons import COLORS, SUBPIXEL_BITS, draw_polygons

WARP_GRID_SHAPE = 5, 13  # the rows and columns of the grid that visualizes each warp
TITLE_HEIGHT = 30


def _draw_heatmap(image: np.ndarray, logits: torch.Tensor, stride: int) -> np.ndarray:
    probability = cv2.resize(logits.sigmoid().cpu().numpy(), None, fx=stride, fy=stride)[: len(image), : image.shape[1]]
    heatmap = cv2.applyColorMap((255 * probability).astype(np.uint8), cv2.COLORMAP_INFERNO)
    return cv2.addWeighted(image, 0.35, heatmap, 0.65, 0)


def _draw_polylines(image: np.ndarray, groups: list[list[np.ndarray]], line_width: int) -> np.ndarray:
    """Return a dimmed copy of `image` with the (n, 2) polylines in `groups`, in one color per group."""
    canvas = image // 2
    for index, polylines in enumerate(groups):
        points = [np.rint((polyline - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32) for polyline in polylines]
        cv2.polylines(canvas, points, False, COLORS[index % len(COLORS)], line_width, cv2.LINE_AA, SUBPIXEL_BITS)
    return canvas


def _add_title(title: str, panel: np.ndarray) -> np.ndarray:
    padded = cv2.copyMakeBorder(panel, TITLE_HEIGHT, 2, 2, 2, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    return cv2.putText(padded, title, (6, TITLE_HEIGHT - 9), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0, 0, 0), 1, cv2.LINE_AA)


@torch.no_grad()
def render_stage_panels(inferencer: NASKInferencer, image: np.ndarray) -> dict[str, np.ndarray]:
    """Return six BGR panels by title, at the network's input size, for the first pass of `inferencer` on `image`."""
    backend = inferencer.backend
    if not isinstance(backend, TorchDetectionBackend):
        raise ModelError('an exported model does not show its stages: name its config and weights')
    model, decoder = backend.model, backend.polygon_decoder
    packed = inferencer.pipeline({'img': image, 'img_path': ''})
    network_input, data_sample = packed['inputs'].permute(1, 2, 0).contiguous().numpy(), packed['data_samples']
    with create_autocast_context(backend.device, backend.dtype):
        features = model.extract_feat(model.data_preprocessor(pseudo_collate([packed]))['inputs'], [data_sample])
        maps = model.tis_head(features)
        rectangles, scores = (array[:ROI_BATCH_SIZE] for array in model.tis_head.proposer(maps, [data_sample])[0])
        pooled = model.roi_extractor(features, torch.from_numpy(to_rois([rectangles])).to(backend.device))
        center_lines = extract_center_lines(model.fox_head(pooled))

    boxes = [cv2.boxPoints(((x, y), (width, height), np.degrees(angle))) for x, y, width, height, angle in rectangles]
    grids = [[*grid, *grid.swapaxes(0, 1)] for grid in pooled.compute_coordinates(WARP_GRID_SHAPE).cpu().numpy()]
    segments: list[list[np.ndarray]] = [[] for _ in rectangles]
    for roi_index, start, stop in decoder.find_segments(center_lines):
        points = center_lines[roi_index, 0, start:stop]
        segments[roi_index].append(np.stack([points.real, points.imag], 1))
    scored_polygons = list(decoder.decode_center_lines(center_lines, scores, inferencer.detector.min_score))
    detections = decoder.finalize_detections(scored_polygons, network_input.shape[1], len(network_input))
    return {
        'Text map': _draw_heatmap(network_input, maps.text[0], model.stride),
        'Kernel map': _draw_heatmap(network_input, maps.kernel[0], model.stride),
        'Proposals': draw_polygons(network_input, boxes),
        "GeoAlign's warps": _draw_polylines(network_input, grids, 1),
        "FOX's centre lines": _draw_polylines(network_input, segments, 2),
        'Outlines': draw_polygons(network_input, detections.vertices),
    }


def draw_stages(inferencer: NASKInferencer, image: np.ndarray) -> np.ndarray:
    """Return the panels of `inferencer` for the BGR `image` as one BGR image, with a row for each stage."""
    panels = [_add_title(title, panel) for title, panel in render_stage_panels(inferencer, image).items()]
    return np.vstack([np.hstack(panels[:3]), np.hstack(panels[3:])])
