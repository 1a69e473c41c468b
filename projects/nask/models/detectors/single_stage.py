"""Each of NASK's stages alone, for the warm-up and the ablations. Both have the same state dict as NASK."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import shapely
import torch
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample
from torch import Tensor
from torch.nn import functional as F

from geoalign import sample_points
from nask.models.detectors.nask import NASK, DataSamples
from nask.models.heads.tis_head import TYPICAL_HEIGHT, TISMaps
from nask.models.layers import disable_autocast
from nask.models.postprocessors.rectangle_proposer import RectangleProposer
from nask.models.roi.extractors import POSITION_CHANNELS
from nask.models.roi.ribbon_fields import align_ribbons_to_rois, to_complex
from nask.models.roi.sampler import RoITargets, concatenate_gt_ribbons, to_roi_tensor
from nask_core.detection.fox_maps import FOXMaps, apply_fox_residuals
from nask_core.geometry.polygons import to_ring, to_shape
from nask_core.geometry.rectangles import compute_min_area_rectangles
from nask_core.geometry.ribbons import KERNEL_HEIGHT_RATIO

COMPONENT_GRID_SIZE = 24, 32  # rows and columns at which the maps are sampled along a connected component


def _upsample_to_input(maps: Tensor, stride: int, sample: TextDetDataSample) -> Tensor:
    """Return the (C, H, W) `maps` at the resolution of the network's input, so that contours fall between cells."""
    rows, columns = sample.img_shape[:2]
    return F.interpolate(maps[None].float(), scale_factor=stride, mode='bilinear')[0, :, :rows, :columns].cpu()


def _find_components(logits: Tensor, proposer: RectangleProposer) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Yield the contour, the (2, n) pixel rows and columns, and the score of each connected component of `logits`."""
    probability = logits.sigmoid().numpy()
    contours, _ = cv2.findContours(
        (probability > proposer.threshold).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    for contour in sorted(contours, key=cv2.contourArea, reverse=True)[: proposer.max_proposals]:
        left, top, width, height = cv2.boundingRect(contour)
        mask = cv2.fillPoly(np.zeros((height, width), np.uint8), [contour], (1,), offset=(-left, -top))
        pixels = np.array(np.nonzero(mask)) + np.array([[top], [left]])
        if pixels.shape[1] >= proposer.min_cells * proposer.stride**2:
            yield contour[:, 0] + 0.5, pixels, float(probability[tuple(pixels)].mean())


def _to_tis_maps(maps: FOXMaps) -> TISMaps:
    """Return whole-image FOX `maps` as first-stage maps, with the center line as both text and kernel."""
    return TISMaps(maps.center_line, maps.center_line, (2 * maps.scale).log())


@MODELS.register_module()
class FirstStageAlone(NASK):
    """Detect text with TIS alone, as the contours of the proposer's source map.

    A kernel's contour is dilated by the text height that TIS predicts.

    Args:
        **parts: The arguments of `NASK`. The RoI extractor and the FOX head are frozen.
    """

    def __init__(self, **parts: Any) -> None:
        super().__init__(**parts)
        self.roi_extractor.requires_grad_(False)
        self.fox_head.requires_grad_(False)

    def _compute_losses(self, features: Tensor, data_samples: DataSamples) -> dict[str, Tensor]:
        maps = self.tis_head(features)
        with disable_autocast(features):
            return self.tis_head.module_loss(maps, data_samples)

    def _trace_later_stages(self, features: Tensor, maps: TISMaps, data_samples: DataSamples | None) -> list[Tensor]:
        return []

    def predict_with_maps(
        self, inputs: Tensor, data_samples: DataSamples, min_score: float | None = None
    ) -> tuple[DataSamples, TISMaps]:
        """Return the `data_samples` with the contours in `inputs` that reach `min_score`, and the TIS maps."""
        proposer, postprocessor = self.tis_head.proposer, self.fox_head.postprocessor
        maps = self.tis_head(self.extract_feat(inputs, data_samples))
        min_score = postprocessor.min_score if min_score is None else min_score
        batch_maps = torch.stack([getattr(maps, proposer.source), maps.log_height], 1)
        for image_maps, sample in zip(batch_maps, data_samples, strict=True):
            logits, log_height = _upsample_to_input(image_maps, proposer.stride, sample)
            scored_polygons = []
            for contour, pixels, score in _find_components(logits, proposer):
                height = np.exp(np.fmin(log_height.numpy()[tuple(pixels)].mean(), np.log(max(logits.shape))))
                dilation = (1 - KERNEL_HEIGHT_RATIO) / 2 * height if proposer.source == 'kernel' else 0
                shape = shapely.simplify(to_shape(contour), 1.5)
                ring = to_ring(shapely.buffer(shape, dilation + 0.5, join_style='mitre', mitre_limit=2))
                if ring is not None and score >= min_score:
                    scored_polygons.append((ring, score))
            sample.pred_instances = postprocessor(scored_polygons, sample)
        return data_samples, maps


@MODELS.register_module()
class SecondStageAlone(NASK):
    """Detect text with FOX alone, applied to the whole feature map.

    The center line is trained with the kernel's loss, since most of an image is background.

    Args:
        **parts: The arguments of `NASK`. The TIS head and the RoI extractor are frozen.
    """

    def __init__(self, **parts: Any) -> None:
        super().__init__(**parts)
        self.tis_head.requires_grad_(False)
        self.roi_extractor.requires_grad_(False)

    def _predict_raw_maps(self, features: Tensor) -> Tensor:
        padded = F.pad(features, (0, 0, 0, 0, 0, POSITION_CHANNELS))
        return self.fox_head.predict_raw_maps(padded, self.tis_head.upsample)

    def _trace_later_stages(self, features: Tensor, maps: TISMaps, data_samples: DataSamples | None) -> list[Tensor]:
        return [self._predict_raw_maps(features)]

    @staticmethod
    def _decode_maps(raw_maps: Tensor, points: Tensor) -> FOXMaps:
        """Return `raw_maps` decoded at `points`. Without an RoI, the prior is upright text of `TYPICAL_HEIGHT`."""
        rib, direction = points.new_tensor(-0.5j * TYPICAL_HEIGHT), points.new_tensor(1)
        return apply_fox_residuals(raw_maps, points, rib, direction, torch)

    def _decode_whole_images(self, raw_maps: Tensor) -> tuple[Tensor, FOXMaps]:
        """Return one RoI per image that covers all of it, and the (N, C, H, W) `raw_maps` decoded over those RoIs."""
        height, width = (side * self.stride for side in raw_maps.shape[2:])
        rois = raw_maps.new_tensor([[index, width / 2, height / 2, width, height, 0] for index in range(len(raw_maps))])
        points = to_complex(sample_points(rois, None, (raw_maps.shape[2], raw_maps.shape[3])))
        return rois, self._decode_maps(raw_maps, points)

    def _compute_losses(self, features: Tensor, data_samples: DataSamples) -> dict[str, Tensor]:
        raw_maps = self._predict_raw_maps(features)
        with disable_autocast(features):
            rois, maps = self._decode_whole_images(raw_maps)
            candidates = to_complex(torch.from_numpy(concatenate_gt_ribbons(data_samples))).to(raw_maps.device)
            region_counts = torch.tensor([len(sample.gt_regions) for sample in data_samples])
            image_indices = torch.repeat_interleave(region_counts).to(raw_maps.device)
            targets = RoITargets(rois, image_indices, align_ribbons_to_rois(candidates, rois[image_indices]))
            tis_maps = _to_tis_maps(maps)
            losses = {**self.fox_head.module_loss(maps, targets), **self.tis_head.module_loss(tis_maps, data_samples)}
        return {name: loss for name, loss in losses.items() if name not in ('loss_tcl', 'loss_text')}

    def predict_with_maps(
        self, inputs: Tensor, data_samples: DataSamples, min_score: float | None = None
    ) -> tuple[DataSamples, TISMaps]:
        """Return the `data_samples` with the polygons in `inputs` that reach `min_score`, and FOX's maps as TIS's."""
        proposer, postprocessor = self.tis_head.proposer, self.fox_head.postprocessor
        batch_maps = self._predict_raw_maps(self.extract_feat(inputs, data_samples))
        for image_maps, sample in zip(batch_maps, data_samples, strict=True):
            raw_maps = _upsample_to_input(image_maps, proposer.stride, sample)
            scored_polygons = []
            for contour, pixels, score in _find_components(raw_maps[1], proposer):
                component_maps = self._sample_component_maps(raw_maps, contour, pixels)
                scored_polygons += postprocessor.trace(component_maps, np.array([score]), min_score)
            sample.pred_instances = postprocessor(scored_polygons, sample)
        with disable_autocast(batch_maps):
            return data_samples, _to_tis_maps(self._decode_whole_images(batch_maps)[1])

    def _sample_component_maps(self, raw_maps: Tensor, contour: np.ndarray, pixels: np.ndarray) -> FOXMaps:
        """Return `raw_maps` on a grid along one component's `contour`, with no center line outside its `pixels`."""
        points = sample_points(to_roi_tensor([compute_min_area_rectangles([contour])]), None, COMPONENT_GRID_SIZE)
        columns, rows = (points[0, ..., axis].long().clamp(0, raw_maps.shape[2 - axis] - 1) for axis in (0, 1))
        values = raw_maps[:, rows, columns]
        is_inside = np.isin(rows * raw_maps.shape[2] + columns, pixels[0] * raw_maps.shape[2] + pixels[1])
        values[1, torch.from_numpy(~is_inside)] = -20
        return self._decode_maps(values[None], to_complex(points))
