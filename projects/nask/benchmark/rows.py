"""Builds a table's row from its options: one detector for each seed's checkpoint."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nask.benchmark.datasets import resolve_test_annotations
from nask.benchmark.detectors import DetectorOptions, TimedDetector
from nask.benchmark.mmocr_detector import TimedMMOCRDetector
from nask.benchmark.mmocr_zoo import download_weights, find_zoo_detector
from nask.benchmark.onnx_detector import TimedOnnxDetector
from nask_core import zoo
from nask_core.errors import ModelError


@dataclass
class BenchmarkRow:
    """The checkpoints of one model, whose results are averaged. Raises `ModelError` if they cannot be its seeds."""

    name: str
    detectors: Sequence[TimedDetector]
    threshold: float | None = None  # None selects it on validation data
    short_side: int | None = None
    dataset_paths: Sequence[Path] = ()  # of the test annotations to run on; empty means all

    def __post_init__(self) -> None:
        # Hashed now, since a training run may replace or delete a checkpoint before the report is written.
        self.digests = [hashlib.sha256(detector.weights_path.read_bytes()).hexdigest() for detector in self.detectors]
        first = self.detectors[0]
        for index, detector in enumerate(self.detectors):
            if (first_index := self.digests.index(self.digests[index])) != index:
                raise ModelError(
                    f'{self.detectors[first_index].weights_path} and {detector.weights_path} are identical, '
                    'so they are not two seeds'
                )
            if (detector.parameter_count, detector.setting) != (first.parameter_count, first.setting):
                raise ModelError(
                    f'{first.weights_path} and {detector.weights_path} differ in architecture or precision, '
                    'so each needs its own --model'
                )


def build_row(options: DetectorOptions, device: str | None) -> BenchmarkRow:
    """Return the row that `options` describe. A torch model runs on `device`."""
    detectors: list[TimedDetector]
    if zoo.is_onnx_path(options.model):
        detectors = [TimedOnnxDetector(path, options.short_side) for path in (Path(options.model), *options.weights)]
    else:
        resolved = _resolve_zoo_name(options)
        checkpoints: Sequence[Path | None] = resolved.weights or (None,)
        detectors = [TimedMMOCRDetector(resolved, weights, device) for weights in checkpoints]
    name, dataset_paths = options.name or Path(options.model).stem, list(map(resolve_test_annotations, options.data))
    return BenchmarkRow(name, detectors, options.threshold, options.short_side, dataset_paths)


def _resolve_zoo_name(options: DetectorOptions) -> DetectorOptions:
    """Return `options` with a name from MMOCR's zoo replaced by its config, and by default its published weights."""
    name = options.model
    if Path(name).is_file() or name in zoo.list_pretrained_models() or name.removesuffix('.py') in zoo.config_files():
        return options
    if (detector := find_zoo_detector(name)) is None:
        raise ModelError(f"{name} is not a config file, a pretrained model or a detector in MMOCR's model zoo")
    weights = options.weights or [download_weights(detector.weights_url)]
    return replace(options, model=str(detector.config), weights=weights)
