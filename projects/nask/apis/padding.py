"""Pads images of different sizes to a few shared shapes, without changing any image's features.

A GPU needs this twice over: images of one shape share each kernel launch, and cuDNN plans each new shape anew.
Shapes are (height, width) in pixels of the network's input. Padding is added at the bottom and on the right.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import torch
from mmocr.structures import TextDetDataSample
from torch import Tensor, nn

from nask.models import NASK
from nask.models.layers import copy_to_device

Shape = tuple[int, int]

SIDE_MULTIPLE = 32  # of an image that can be padded, so that its edges fall between the cells of every level
MIN_PADDED_SIDE, PADDED_SIDE_STEP = 128, 256  # the default short side, 640, is on this grid
MAX_AREA_RATIO = 2.25  # of a batch's shape to the shape that an image would be padded to alone
MAX_BATCH_PIXELS = 16_000_000  # bounds the device memory
IMAGE_COUNT_STEP = 4
PROBE_SHAPE, PADDED_PROBE_SHAPE = (96, 160), (128, 256)
PROBE_TOLERANCE = 1e-4  # relative to the largest feature


class PaddedBatch(NamedTuple):
    """The `indices` of the images that are padded to one `shape`. Images of equal size are adjacent."""

    shape: Shape
    indices: list[int]

    @property
    def slot_count(self) -> int:
        """Return the batch dimension: the image count, rounded up so that it takes few values."""
        count = len(self.indices)
        return count if count < IMAGE_COUNT_STEP - 1 else math.ceil(count / IMAGE_COUNT_STEP) * IMAGE_COUNT_STEP


def plan_padded_batches(shapes: Sequence[Shape]) -> list[PaddedBatch]:
    """Return batches that contain each index into `shapes` once, with a bounded amount of padding."""
    padded_shapes = [(_round_side(height), _round_side(width)) for height, width in shapes]
    batches: list[PaddedBatch] = []
    for index in sorted(range(len(shapes)), key=lambda index: (-math.prod(padded_shapes[index]), shapes[index])):
        if batch := next((batch for batch in batches if _has_room(batch, padded_shapes[index])), None):
            batch.indices.append(index)
        else:
            batches.append(PaddedBatch(padded_shapes[index], [index]))
    return batches


def _round_side(side: int) -> int:
    return MIN_PADDED_SIDE + math.ceil((side - MIN_PADDED_SIDE) / PADDED_SIDE_STEP) * PADDED_SIDE_STEP


def _has_room(batch: PaddedBatch, shape: Shape) -> bool:
    area = math.prod(batch.shape)
    return (
        all(side <= batch_side for side, batch_side in zip(shape, batch.shape, strict=True))
        and area <= MAX_AREA_RATIO * math.prod(shape)
        and area * PaddedBatch(batch.shape, [*batch.indices, 0]).slot_count <= MAX_BATCH_PIXELS
    )


def extract_masked_features(model: NASK, inputs: Tensor, data_samples: Sequence[TextDetDataSample]) -> Tensor:
    """Return the features of `model` for the padded (N, 3, H, W) `inputs`, which are zero on the padding.

    Each of the `data_samples` has its image's `img_shape`. The padding is zeroed before each convolution that reads
    past an image's edge, which then reads what its own zero padding would give. `inputs` may be overwritten.
    """
    shapes = copy_to_device(torch.tensor([sample.img_shape[:2] for sample in data_samples]), inputs.device)
    rows, columns = (
        torch.arange(side, device=inputs.device) >= shapes[:, axis, None] for axis, side in enumerate(inputs.shape[2:])
    )
    is_padding = rows[:, None, :, None] | columns[:, None, None, :]

    def zero_padding(features: Tensor) -> Tensor:
        stride = inputs.shape[2] // features.shape[2]
        return features.masked_fill_(is_padding[:, :, ::stride, ::stride], 0)

    with ExitStack() as hooks:
        for conv in filter(_reads_past_edge, model.modules()):
            hooks.enter_context(conv.register_forward_pre_hook(lambda _, arguments: zero_padding(*arguments)))
        return zero_padding(model.extract_feat(inputs, data_samples))


def _reads_past_edge(module: nn.Module) -> bool:
    """Return whether `module` is a convolution that reads beyond the last row or column of its input."""
    if not isinstance(module, nn.Conv2d):
        return False
    if isinstance(module.padding, str):
        return module.padding == 'same'
    axes = zip(module.kernel_size, module.dilation, module.padding, module.stride, strict=True)
    return any(dilation * (size - 1) - padding >= stride for size, dilation, padding, stride in axes)


@torch.no_grad()
def is_padding_exact(model: NASK) -> bool:
    """Return whether `extract_masked_features` gives the float32 CPU `model` the features of an unpadded image.

    It does not for a module that mixes positions by other means, such as squeeze-and-excitation or bilinear upsampling.
    """
    inputs = torch.randn(1, 3, *PADDED_PROBE_SHAPE, generator=torch.Generator().manual_seed(0))
    data_samples = [TextDetDataSample(metainfo={'img_shape': PROBE_SHAPE})]
    try:
        expected = model.extract_feat(inputs[..., : PROBE_SHAPE[0], : PROBE_SHAPE[1]].clone(), data_samples)
        actual = extract_masked_features(model, inputs, data_samples)[..., : expected.shape[2], : expected.shape[3]]
        return bool((actual - expected).abs().max() <= PROBE_TOLERANCE * expected.abs().max())
    except RuntimeError:  # a convolution's input is not a map of the image
        return False
