"""The inference sections of `gpu.py`: agreement with the CPU, and throughput beside DBNet-R18."""

import statistics
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
import torch
from mmocr.apis import TextDetInferencer

from gpu_workload import DBNET_CONFIG, DEFAULT_DBNET_CONFIG, Photo, Workload
from nask import NASKInferencer
from nask.apis.acceleration import create_autocast_context, optimize_for_inference, select_fastest_dtype
from nask_core.evaluation.comparison import compare_regions
from nask_core.evaluation.protocols import aggregate_metrics, count_iou_matches
from nask_core.structures.regions import Regions
from timing import measure_milliseconds

Polygons = Sequence[Sequence[float]]
DetectFunction = Callable[[int], list[Polygons]]  # from a batch size to each photo's polygons

COMIC_PAGE = Path(__file__).parents[1] / 'samples' / 'comic' / 'page.png'
# The IoU and the hmean that a device must reach against the CPU. In 16 bits, a region near the threshold can flip.
EXACT_AGREEMENT, HALF_PRECISION_AGREEMENT = (0.99, 0.99), (0.9, 0.95)
DBNET_SHRINK_RATIO = 0.4  # of its training targets


def compute_hmean(expected: Sequence[Polygons], actual: Sequence[Polygons], min_iou: float) -> float:
    """Return the hmean of each image's `actual` polygons against its `expected` ones, at `min_iou`."""
    comparisons = compare_regions([(Regions(pair[0]), Regions(pair[1])) for pair in zip(expected, actual, strict=True)])
    return aggregate_metrics(count_iou_matches(comparison, min_iou=min_iou) for comparison in comparisons)['hmean']


def detect_polygons(inferencer: TextDetInferencer, paths: list[str], batch_size: int) -> list[Polygons]:
    """Return the polygons that `inferencer` detects in each of `paths`, in batches of `batch_size`."""
    predictions = inferencer(paths, batch_size=batch_size, progress_bar=False)['predictions']
    return [prediction['polygons'] for prediction in predictions]


def report_agreement(workload: Workload) -> None:
    """Print how a batch of `workload` on its device agrees with single images on the CPU. Raise if it does not."""
    paths = workload.paths[: workload.batch_size]
    build_inferencer = partial(NASKInferencer, short_side=workload.short_side)
    expected = detect_polygons(build_inferencer(device='cpu', dtype=torch.float32), paths, 1)
    print(f'`nask-fast` on one batch of {len(paths)} photos, against each photo alone on the CPU in float32.\n')
    print("| Precision | Regions | The CPU's | IoU | Hmean | Required |\n|---|---|---|---|---|---|")
    failures = []
    for dtype in dict.fromkeys([torch.float32, select_fastest_dtype(torch.device(workload.device))]):
        with torch.backends.cudnn.flags(enabled=torch.backends.cudnn.enabled, allow_tf32=False):
            actual = detect_polygons(build_inferencer(device=workload.device, dtype=dtype), paths, len(paths))
        min_iou, min_hmean = EXACT_AGREEMENT if dtype == torch.float32 else HALF_PRECISION_AGREEMENT
        hmean = compute_hmean(expected, actual, min_iou)
        counts = ' | '.join(str(sum(map(len, polygons))) for polygons in (actual, expected))
        print(f'| {_format_dtype(dtype)} | {counts} | {min_iou} | {hmean:.3f} | {min_hmean} |')
        failures += [dtype] * (hmean < min_hmean)
    if failures:
        raise RuntimeError(f"the results in {failures} differ from the CPU's")


def report_comic_agreement(workload: Workload) -> None:
    """Print the sample comic page's words on the device of `workload` and on the CPU. Raise if they differ."""
    from coo import COOInferencer

    print('| Device | Words |\n|---|---|')
    texts = []
    for device, dtype in ('cpu', torch.float32), (workload.device, None):
        (prediction,) = COOInferencer(device=device, dtype=dtype)(COMIC_PAGE, progress_bar=False)['predictions']
        texts.append([word['text'] for word in prediction['words']])
        print(f'| {device} | {" ".join(texts[-1])} |')
    if texts[0] != texts[1] or not texts[0]:
        raise RuntimeError("the words are missing, or differ from the CPU's")


def render_ideal_map(photo: Photo, shape: Sequence[int], scale_factors: Sequence[float]) -> torch.Tensor:
    """Return DBNet's training target of `shape` for `photo`, which was resized by the x and y `scale_factors`."""
    probability = np.zeros(shape[:2], np.float32)
    for polygon in photo.polygons:
        word = shapely.Polygon(polygon * scale_factors)
        kernel = word.buffer(-word.area * (1 - DBNET_SHRINK_RATIO**2) / word.length)
        for part in shapely.get_parts(kernel) if not kernel.is_empty else ():
            cv2.fillPoly(probability, [np.rint(part.exterior.coords).astype(np.int32)], (1,))
    return torch.from_numpy(probability)


def build_dbnet(workload: Workload, is_tuned: bool) -> DetectFunction:
    """Return DBNet-R18 in MMOCR's inferencer on the photos of `workload`, optimized as NASK is if `is_tuned`.

    Its network is untrained, which does not affect the network's time but would the postprocessor's. So the network
    runs, and the postprocessor then gets the map that a perfectly trained one would give, already on the device.
    """
    config = workload.read_config(DBNET_CONFIG if is_tuned else DEFAULT_DBNET_CONFIG)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')  # about the missing weights
        inferencer: Any = TextDetInferencer(config, device='cpu')
    device = torch.device(workload.device)
    dtype = select_fastest_dtype(device) if is_tuned else torch.float32
    model = inferencer.model
    inferencer.model = optimize_for_inference(model, device, dtype) if is_tuned else model.to(device)
    ideal_maps = {}
    for photo in workload.photos:
        sample = inferencer.pipeline(photo.path)['data_samples']
        ideal_maps[photo.path] = render_ideal_map(photo, sample.img_shape, sample.scale_factor).to(device)
    postprocessor = inferencer.model.det_head.postprocessor
    decode_map = postprocessor.get_text_instances
    postprocessor.get_text_instances = lambda _, sample: decode_map(ideal_maps[sample.img_path], sample)

    def detect_all(batch_size: int) -> list[Polygons]:
        with create_autocast_context(device, dtype):
            return detect_polygons(inferencer, workload.paths, batch_size)

    return detect_all


def report_throughput(workload: Workload) -> None:
    """Print the images per second of `nask-fast` and DBNet-R18 on the photos of `workload`, from files to polygons."""
    paths, dtype = workload.paths, _format_dtype(select_fastest_dtype(torch.device(workload.device)))
    # On a CPU the default would be ONNX Runtime, which is not what a GPU runs.
    nask = NASKInferencer(device=workload.device, dtype=getattr(torch, dtype), short_side=workload.short_side)
    detectors = {
        "DBNet-R18 at MMOCR's defaults: float32, within 1333 x 736": build_dbnet(workload, is_tuned=False),
        f'DBNet-R18, tuned: {dtype}, fused, short side 640': build_dbnet(workload, is_tuned=True),
        f'`nask-fast` at its defaults: {dtype}, short side 640, multi-scale': partial(detect_polygons, nask, paths),
    }
    print(
        f'Images per second from JPEG file to polygons, on {len(paths)} synthetic photos of mixed sizes with '
        f"{sum(len(photo.polygons) for photo in workload.photos)} words. The first pass includes cuDNN's planning of "
        f'each new shape; the rest is the median of {workload.pass_count} more. Each detector runs in its own '
        "inferencer: MMOCR's uses one thread, and NASK's several. DBNet's network is untrained, so its output is "
        'replaced with an ideal map before postprocessing. Both then decode about as many regions.\n'
    )
    print('| Detector | Batch | Regions | First pass | Later passes | Relative |\n|---|---|---|---|---|---|')
    for batch_size in 1, workload.batch_size:
        rates = []
        for name, detect in detectors.items():
            region_count, (first_time, *times) = _time_passes(partial(detect, batch_size), workload)
            rates.append(1000 * len(paths) / statistics.median(times))
            print(
                f'| {name} | {batch_size} | {region_count} | {1000 * len(paths) / first_time:.1f} '
                f'| {rates[-1]:.1f} | {rates[-1] / rates[0]:.1f}x |'
            )


def _time_passes(detect: Callable[[], list[Polygons]], workload: Workload) -> tuple[int, list[float]]:
    """Return the number of regions that `detect` returns, and the milliseconds of each of its calls."""
    results: list[list[Polygons]] = []
    times = measure_milliseconds(lambda: results.append(detect()), 1 + workload.pass_count, workload.device, 0)
    return sum(map(len, results[-1])), times


def _format_dtype(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix('torch.')
