"""Checks GeoAlign's kernel against its PyTorch reference, and times both beside torchvision's roi_align."""

import argparse
import itertools
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor

from geoalign import geo_align, geo_align_reference
from geoalign.build import load_kernel
from nask.benchmark.tables import describe_hardware
from timing import format_times, measure_milliseconds

BATCH_SIZE, IMAGE_SIZE, OUTPUT_SIZE, SPATIAL_SCALE, SAMPLING_RATIO = 2, 640, (8, 64), 0.25, 2
LAYOUTS = {'channels-last': torch.channels_last, 'contiguous': torch.contiguous_format}
MAX_RELATIVE_ERROR = 1e-3


def run_roi_align(features: Tensor, rois: Tensor, warp: Tensor, *options: object) -> Tensor:
    """Pool `features` over `rois` with `options`. This does less work: it ignores the rotation and `warp`."""
    from torchvision.ops import roi_align

    boxes = torch.cat([rois[:, :1], rois[:, 1:3] - rois[:, 3:5] / 2, rois[:, 1:3] + rois[:, 3:5] / 2], 1)
    return roi_align(features, boxes, *options, aligned=True)


def build_step(function: Callable, roi_count: int, channels: int, layout: str, device: str) -> Callable[[], tuple]:
    """Return a forward and backward pass of `function` on `device`, which returns the output and the gradients.

    The input has `roi_count` seeded random RoIs, and features with `channels` in the memory `layout`.
    """
    torch.manual_seed(0)
    features = torch.randn(
        BATCH_SIZE, channels, int(IMAGE_SIZE * SPATIAL_SCALE), int(IMAGE_SIZE * SPATIAL_SCALE), device=device
    )
    features = features.contiguous(memory_format=LAYOUTS[layout]).requires_grad_()
    low, high = (
        torch.tensor([0, 60, 60, 40, 16, -0.8]),
        torch.tensor([BATCH_SIZE, IMAGE_SIZE - 60, IMAGE_SIZE - 60, 300, 80, 0.8]),
    )
    rois = (low + (high - low) * torch.rand(roi_count, 6)).to(device)
    rois[:, 0].floor_()
    noise = 0.02 * torch.randn(roi_count, OUTPUT_SIZE[0] * SAMPLING_RATIO, OUTPUT_SIZE[1] * SAMPLING_RATIO, 6)
    warp = (torch.tensor([1.0, 0, 0, 0, 1, 0]) + noise).to(device).requires_grad_()
    gradient = torch.randn(roi_count, channels, *OUTPUT_SIZE, device=device).contiguous(memory_format=LAYOUTS[layout])

    def run_step() -> tuple:
        output = function(features, rois, warp, OUTPUT_SIZE, SPATIAL_SCALE, SAMPLING_RATIO)
        return output, *torch.autograd.grad(output, (features, warp), gradient, allow_unused=True)

    return run_step


def compute_relative_error(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """Return the largest mean absolute difference of a pair in `actual` and `expected`, relative to `expected`."""
    # A mean, since the warp's gradient is discontinuous where rounding moves a sample across a cell's border.
    errors = [
        (first - second).abs().mean() / second.abs().mean() for first, second in zip(actual, expected, strict=True)
    ]
    return torch.stack(errors).max().item()


def print_report(device: str, channels: int = 64, runs: int = 15, roi_counts: Sequence[int] = (4, 32, 256)) -> None:
    """Print the table for `device`, with `channels` feature channels, `runs` runs per cell and each of `roi_counts`.

    Raises `RuntimeError` if the kernel is not built, or if its results differ from composed PyTorch's.
    """
    if not load_kernel(device):
        raise RuntimeError(f'the {device} kernel is not built')
    print(
        f'{describe_hardware(device)}; float32, {channels} channels; milliseconds, median (quartiles) of {runs} runs\n'
    )
    print('| RoIs | Layout | `geo_align` | Composed PyTorch | Speedup | `roi_align` | Relative error |')
    print('|---|---|---|---|---|---|---|')
    time_step = partial(measure_milliseconds, run_count=runs, device=device, warm_up_count=min(runs, 5))
    for roi_count, layout in itertools.product(roi_counts, LAYOUTS):
        kernel_step, reference_step, roi_align_step = (
            build_step(function, roi_count, channels, layout, device)
            for function in (geo_align, geo_align_reference, run_roi_align)
        )
        error = compute_relative_error(kernel_step(), reference_step())
        kernel_times, reference_times = time_step(kernel_step), time_step(reference_step)
        roi_align_cell = find_spec('torchvision') and format_times(time_step(roi_align_step))
        speed_up = statistics.median(reference_times) / statistics.median(kernel_times)
        print(
            f'| {roi_count} | {layout} | {format_times(kernel_times)} | {format_times(reference_times)} '
            f'| {speed_up:.1f}x | {roi_align_cell or "-"} | {error:.0e} |'
        )
        if not error <= MAX_RELATIVE_ERROR:
            raise RuntimeError(f'the relative error {error:.1e} exceeds {MAX_RELATIVE_ERROR}')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--device', default='cpu', choices=['cpu', 'cuda'])
    parser.add_argument('--channels', type=int, default=64)
    parser.add_argument('--runs', type=int, default=15)
    print_report(**vars(parser.parse_args()))
