"""The NASK detector, which only connects its registered modules."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from mmocr.models.textdet.detectors.base import BaseTextDetector
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample
from torch import Tensor
from torch.nn import functional as F

from nask.models.assembly import (
    build_module,
    build_neck,
    find_finest_level,
    probe_module,
    require_option,
    run_neck,
    select_levels,
    to_levels,
)
from nask.models.heads.tis_head import TISMaps
from nask.models.layers import attach_to_graph, copy_to_device, disable_autocast
from nask.models.postprocessors.fox_postprocessor import extract_center_lines
from nask.models.roi.sampler import to_roi_tensor
from nask_core.detection.polygon_decoder import ROI_BATCH_SIZE
from nask_core.geometry.rectangles import to_rois
from nask_core.geometry.ribbons import STRIDE

DataSamples = Sequence[TextDetDataSample]

PROBE_SIZE = 64  # side in pixels of the blank input from which channel counts and strides are inferred
TYPICAL_ROI_COUNT = 21  # nask-fast's mean number of proposals per Total-Text validation image
PLACEHOLDER_RECTANGLE = 32.0, 32.0, 48.0, 16.0, 0.0  # an RoI costs the same whatever its position and size
MIN_GPU_ROI_COUNT, GPU_ROI_BATCH_SIZE = 32, 512  # both powers of two


@MODELS.register_module()
class NASK(BaseTextDetector):
    """Detect text in two stages: propose rectangles (TIS), rectify each (GeoAlign) and predict its polygon (FOX).

    Args:
        backbone: Config of the backbone, which returns one or more feature maps.
        neck: Config of the neck, a list of necks that run in order, or `None`. An omitted `in_channels` is inferred,
            here and in the modules below.
        tis_head: Config of the first stage's head.
        roi_sampler: Config of the sampler that selects the second stage's training RoIs.
        roi_extractor: Config of the module that pools each RoI's features.
        fox_head: Config of the second stage's head.
        data_preprocessor: Config of the module that normalizes and pads a batch.
        init_cfg: mmengine's weight initialization config.
        scale_head: Config of an optional head that adds the estimated `short_side` of its page to each prediction.
        stride: Input pixels per cell of the first stage's maps, which `PackNASKInputs` must match. The modules'
            `stride`, `upsample` and `spatial_scale` are derived from it and from the neck's output; a config value
            that differs raises `ValueError`. A neck output that is finer than `stride` is average-pooled to it.
        feature_level: Index of the neck output that both stages use, or a list of indices to concatenate.
            The default is the finest output.
    """

    def __init__(
        self,
        backbone: dict[str, Any],
        neck: dict[str, Any] | Sequence[dict[str, Any]] | None,
        tis_head: dict[str, Any],
        roi_sampler: dict[str, Any],
        roi_extractor: dict[str, Any],
        fox_head: dict[str, Any],
        data_preprocessor: dict[str, Any] | None = None,
        init_cfg: dict[str, Any] | None = None,
        scale_head: dict[str, Any] | None = None,
        stride: int | None = None,
        feature_level: int | Sequence[int] | None = None,
    ) -> None:
        super().__init__(data_preprocessor=data_preprocessor, init_cfg=init_cfg)
        self.stride = stride or tis_head['proposer'].get('stride', STRIDE)
        probe = torch.zeros(1, 3, PROBE_SIZE, PROBE_SIZE)
        self.backbone = MODELS.build(backbone)
        backbone_levels = to_levels(probe_module(self.backbone, self.backbone, probe))
        self.neck = build_neck(neck, backbone_levels)
        levels = to_levels(probe_module(self.neck, run_neck, self.neck, backbone_levels))
        self.level_indices = _resolve_level_indices(feature_level, levels)
        features = select_levels(levels, self.level_indices)
        neck_stride = _measure_stride(features, self.stride)
        self.pooling_size = max(self.stride // neck_stride, 1)
        feature_stride, channels = neck_stride * self.pooling_size, features.shape[1]

        for config in filter(None, (tis_head, roi_extractor, scale_head)):
            require_option(config['type'], config, 'in_channels', channels, 'features')
        self.tis_head = build_module(tis_head, in_channels=channels)
        self.roi_sampler = MODELS.build(roi_sampler)
        self.roi_extractor = build_module(roi_extractor, in_channels=channels)
        self.fox_head = build_module(fox_head, in_channels=channels)
        self.scale_head = build_module(scale_head, in_channels=channels) if scale_head else None
        for module, config, name, value in (
            (self.tis_head.proposer, tis_head['proposer'], 'stride', self.stride),
            (self.roi_sampler, roi_sampler, 'stride', self.stride),
            (self.tis_head, tis_head, 'upsample', feature_stride // self.stride),
            (self.roi_extractor, roi_extractor, 'spatial_scale', 1 / feature_stride),
        ):
            require_option(type(module).__name__, config, name, value, 'strides')
            setattr(module, name, value)
        try:
            self.set_memory_format(torch.channels_last)
            probe_module(self, self.extract_feat, probe)
        except RuntimeError:  # a module calls `view` in a way that requires contiguous tensors
            self.set_memory_format(torch.contiguous_format)

    def set_memory_format(self, memory_format: torch.memory_format) -> None:
        """Convert the weights to `memory_format`, and each later input as well."""
        self.memory_format = memory_format
        self.to(memory_format=memory_format)

    def extract_feat(self, inputs: Tensor, data_samples: DataSamples | None = None) -> Tensor:
        """Return the feature map that both stages use, for the (N, 3, H, W) `inputs`.

        The `img_shape` of the `data_samples` excludes the batch's padding from the neck's attention.
        """
        shapes = [tuple(sample.img_shape[:2]) for sample in data_samples or ()]
        valid_ratios = None
        if any(shape != inputs.shape[2:] for shape in shapes):
            valid_ratios = copy_to_device(torch.tensor(shapes) / torch.tensor(inputs.shape[2:]), inputs.device)
        levels = to_levels(self.backbone(inputs.contiguous(memory_format=self.memory_format)))
        features = select_levels(to_levels(run_neck(self.neck, levels, valid_ratios)), self.level_indices)
        return F.avg_pool2d(features, self.pooling_size) if self.pooling_size > 1 else features

    def _forward(self, inputs: Tensor, data_samples: DataSamples | None = None) -> tuple[Tensor, ...]:
        """Return the first stage's maps, the only outputs whose shape does not depend on the detections.

        FLOP counters trace this method, so a JIT trace also runs the second stage: on the proposals if `data_samples`
        are given, and otherwise on `TYPICAL_ROI_COUNT` RoIs per image, since untrained weights propose nothing.
        """
        features = self.extract_feat(inputs, data_samples)
        maps = self.tis_head(features)
        if not torch.jit.is_tracing() or torch.onnx.is_in_onnx_export():
            return tuple(maps)
        return attach_to_graph(maps.text, self._trace_later_stages(features, maps, data_samples)), *maps[1:]

    def _trace_later_stages(self, features: Tensor, maps: TISMaps, data_samples: DataSamples | None) -> list[Tensor]:
        """Return the outputs of the networks that inference runs after the first stage."""
        if data_samples is None:
            rectangles = [np.tile(PLACEHOLDER_RECTANGLE, (TYPICAL_ROI_COUNT, 1))] * len(features)
        else:
            rectangles = [proposals.rectangles for proposals in self.tis_head.proposer(maps, data_samples)]
        pooled = self.roi_extractor(features, to_roi_tensor(rectangles).to(features.device))
        scale_outputs = [] if self.scale_head is None else [self.scale_head(features)]
        return [self.fox_head(pooled).center_line, *scale_outputs]

    def loss(self, inputs: Tensor, data_samples: DataSamples) -> dict[str, Tensor]:
        """Return the losses by name for the (N, 3, H, W) `inputs` and `data_samples` from `PackNASKInputs`."""
        if any('gt_maps' not in sample for sample in data_samples):
            raise ValueError("A data sample has no gt_maps: NASK's training pipeline must end with PackNASKInputs.")
        if other_strides := {sample.gt_maps.stride for sample in data_samples} - {self.stride}:
            raise ValueError(
                f'PackNASKInputs has stride={other_strides.pop()}, but the model has stride={self.stride}.'
            )
        return self._compute_losses(self.extract_feat(inputs, data_samples), data_samples)

    def _compute_losses(self, features: Tensor, data_samples: DataSamples) -> dict[str, Tensor]:
        tis_maps = self.tis_head(features)
        with disable_autocast(features):
            targets = self.roi_sampler(self.tis_head.proposer(tis_maps, data_samples), data_samples, features.device)
        # This runs even with no RoIs, so that every parameter gets a gradient on every rank.
        pooled = self.roi_extractor(features, targets.rois)
        fox_maps = self.fox_head(pooled)
        scale_loss = {} if self.scale_head is None else self.scale_head.loss(features, data_samples)
        warp_loss, quality_loss = self.roi_extractor.module_loss, self.fox_head.check_loss
        with disable_autocast(features):
            return {
                **self.tis_head.module_loss(tis_maps, data_samples),
                **(warp_loss(pooled, targets) if warp_loss else {}),
                **self.fox_head.module_loss(fox_maps, targets),
                **(quality_loss(fox_maps, targets, self.fox_head.postprocessor, data_samples) if quality_loss else {}),
                **scale_loss,
            }

    def predict(self, inputs: Tensor, data_samples: DataSamples) -> DataSamples:
        """Return the `data_samples` with their `pred_instances` set from the (N, 3, H, W) `inputs`."""
        return self.predict_with_maps(inputs, data_samples)[0]

    def predict_with_maps(
        self, inputs: Tensor, data_samples: DataSamples, min_score: float | None = None
    ) -> tuple[DataSamples, TISMaps]:
        """Return what `predict` returns for `inputs` and `data_samples`, and the first stage's maps.

        Polygons that score below `min_score` are dropped. `None` selects the postprocessor's threshold.
        """
        features = self.extract_feat(inputs, data_samples)
        maps = self.tis_head(features)
        self.estimate_short_sides([features], data_samples)
        self.decode_instances(maps, data_samples, partial(self.run_second_stage, features), min_score)
        return data_samples, maps

    def estimate_short_sides(self, feature_batches: Sequence[Tensor], data_samples: DataSamples) -> None:
        """Set the `short_side` of the `data_samples` from their (n, C, H, W) `feature_batches`, given a scale head."""
        if self.scale_head is not None:
            short_sides = torch.cat([self.scale_head(features) for features in feature_batches]).exp().tolist()
            for sample, short_side in zip(data_samples, short_sides, strict=True):
                sample.set_metainfo({'short_side': short_side})

    def decode_instances(
        self,
        maps: TISMaps,
        data_samples: DataSamples,
        run_second_stage: Callable[[np.ndarray], np.ndarray],
        min_score: float | None = None,
    ) -> None:
        """Set the `pred_instances` of the `data_samples` at `min_score`, from the first stage's `maps`.

        `run_second_stage` is called at most once, and maps the (R, 6) RoIs of all images to their center lines.
        """
        postprocessor = self.fox_head.postprocessor
        min_score = postprocessor.min_score if min_score is None else min_score
        candidates = self.tis_head.proposer(maps, data_samples)
        batch_proposals = [postprocessor.select_proposals(proposals, min_score) for proposals in candidates]
        rois = to_rois([proposals.rectangles for proposals in batch_proposals])
        center_lines = run_second_stage(rois) if len(rois) else np.empty(0)
        for index, (proposals, sample) in enumerate(zip(batch_proposals, data_samples, strict=True)):
            lines, scores = center_lines[rois[:, 0] == index], proposals.scores
            scored_polygons = list(postprocessor.decode_center_lines(lines, scores, min_score)) if len(lines) else []
            sample.pred_instances = postprocessor(scored_polygons, sample)

    def run_second_stage(self, features: Tensor, rois: np.ndarray) -> np.ndarray:
        """Return the complex (R, 5 or 6, columns) center lines of the (R, 6) `rois` in the (N, C, H, W) `features`."""
        batch_size = GPU_ROI_BATCH_SIZE if features.is_cuda else ROI_BATCH_SIZE
        center_lines = []
        for batch in np.split(rois, range(batch_size, len(rois), batch_size)):
            # cuDNN plans each new shape anew, so the RoIs are repeated up to a power of two.
            count = max(1 << (len(batch) - 1).bit_length(), MIN_GPU_ROI_COUNT) if features.is_cuda else len(batch)
            roi_tensor = copy_to_device(torch.from_numpy(np.resize(batch, (count, 6))), features.device)
            center_lines.append(extract_center_lines(self.fox_head(self.roi_extractor(features, roi_tensor))))
        return np.concatenate(center_lines)[: len(rois)]


def _resolve_level_indices(feature_level: int | Sequence[int] | None, levels: Sequence[Tensor]) -> list[int]:
    """Return the indices into the neck's `levels` that `feature_level` selects, or raise `ValueError`."""
    if feature_level is None:
        return [find_finest_level(levels)]
    indices = list(feature_level) if isinstance(feature_level, Sequence) else [feature_level]
    if not indices or any(index not in range(-len(levels), len(levels)) for index in indices):
        raise ValueError(f"feature_level must index the neck's {len(levels)} outputs, got {feature_level!r}.")
    return indices


def _measure_stride(features: Tensor, map_stride: int) -> int:
    """Return the stride of the probe's `features`, which must be a multiple or a divisor of `map_stride`."""
    rows, columns = features.shape[2:]
    stride = max(round(PROBE_SIZE / columns), 1)
    if rows != columns or columns > PROBE_SIZE or (stride % map_stride and map_stride % stride):
        raise ValueError(
            f"The neck's output stride must be a multiple or a divisor of stride={map_stride}, and equal on both "
            f'axes, got {PROBE_SIZE / rows:g} x {PROBE_SIZE / columns:g}.'
        )
    return stride
