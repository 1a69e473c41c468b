"""Runs a file from `nask export` on ONNX Runtime for the benchmark."""

from pathlib import Path
from typing import Any

import numpy as np

from nask.benchmark.detectors import TimedDetector
from nask_core.detection.detector import Detector
from nask_core.detection.onnx_backend import OnnxDetectionBackend
from nask_core.io import images
from nask_core.structures.regions import Regions


class TimedOnnxDetector(TimedDetector):
    """Runs the ONNX file at `path` as `nask detect` does: at `short_side` pixels, or else at several scales."""

    def __init__(self, path: Path, short_side: int | None = None) -> None:
        super().__init__()
        backend = OnnxDetectionBackend(path)
        self.weights_path, self.setting = path, f'ONNX Runtime, {backend.precision}'
        self.parameter_count, self.stored_threshold = backend.parameter_count, backend.polygon_decoder.threshold
        for graph in filter(None, (backend.graph, backend.second_stage)):
            graph.session.run = self.time_stage('networks')(graph.session.run)
        self._preprocess_image = backend.preprocess_image
        backend.preprocess_image = self._time_preprocessing  # type: ignore[method-assign]
        self.detector = Detector(backend, short_side)

    def _time_preprocessing(self, *arguments: Any, **options: Any) -> np.ndarray:
        with self.time_stage('resize'):
            network_input = self._preprocess_image(*arguments, **options)
        self.input_size = self.input_size or (network_input.shape[1], network_input.shape[0])  # of the first pass
        return network_input

    def set_threshold(self, threshold: float) -> None:
        """Let inference skip the regions that score below `threshold`."""
        self.detector.min_score = threshold

    def detect_regions(self, path: Path) -> Regions:
        """Return the scored regions in the image at `path`."""
        with self.time_stage('decode'):
            image = images.read_stored_pixels(path)
        (detections,) = self.detector.detect([image])
        return Regions(detections.polygons, scores=detections.scores)
