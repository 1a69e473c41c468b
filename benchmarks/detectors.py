"""Runs `nask bench` on our detectors, a first stage, DBNet and RapidOCR's detector. It needs the `read` extra."""

import argparse
import math
import tempfile
from pathlib import Path
from typing import Any

import cv2
import onnx
from rapidocr import RapidOCR

from nask.benchmark.datasets import read_dataset
from nask.benchmark.detectors import DetectorOptions, TimedDetector
from nask.benchmark.rows import BenchmarkRow, build_row
from nask.benchmark.runner import run_benchmark
from nask.export.detector import export_detector
from nask_core.structures.regions import Regions
from nask_core.zoo import DETECTION, resolve_config_and_weights, resolve_onnx_path


class TimedRapidOCR(TimedDetector):
    """Runs RapidOCR's detection stages at their defaults, without recognition."""

    setting = 'ONNX Runtime, float32'

    def __init__(self) -> None:
        super().__init__()
        engine: Any = RapidOCR(params={'Global.log_level': 'error'})
        engine(cv2.imread(str(Path(__file__).parents[1] / 'samples' / 'photos' / 'badge.jpg')))  # loads the models
        self.detector = engine.text_det
        self.weights_path = Path(self.detector.session.session._model_path)
        graph = onnx.load(self.weights_path).graph
        self.parameter_count = sum(math.prod(tensor.dims) for tensor in graph.initializer)

    def detect_regions(self, path: Path) -> Regions:
        """Return the scored boxes in the image at `path`."""
        with self.time_stage('decode'):
            image: Any = cv2.imread(str(path), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        with self.time_stage('resize'):
            inputs = self.detector.get_preprocess()(image)
        self.input_size = inputs.shape[3], inputs.shape[2]
        with self.time_stage('networks'):
            maps = self.detector.session(inputs)
        boxes, scores = self.detector.postprocess_op(maps, image.shape[:2])
        return Regions(list(boxes), scores=scores)


def build_detector_options(dbnet: Path, temporary_directory: Path) -> list[DetectorOptions]:
    """Return each row's options, given the checkpoint `dbnet`. Derived files go in `temporary_directory`."""
    config, weights = resolve_config_and_weights('nask-fast', None)
    onnx_path, first_stage_config = temporary_directory / 'fast.onnx', temporary_directory / 'first_stage.py'
    export_detector(None, None).write(onnx_path)
    first_stage_config.write_text(f"_base_ = {str(config)!r}\nmodel = dict(type='FirstStageAlone')")
    dbnet_model = 'dbnet_resnet18_totaltext', [dbnet]
    return [
        DetectorOptions(str(resolve_onnx_path('nask-fast', DETECTION)), name='nask-fast, int8'),
        DetectorOptions(str(resolve_onnx_path('nask-base', DETECTION)), name='nask-base'),
        DetectorOptions('nask-fast'),
        DetectorOptions('nask-fast', name='nask-fast, float32', precision='float32'),
        DetectorOptions(str(onnx_path), name='nask-fast, exported'),
        DetectorOptions(str(first_stage_config), [weights], name='its first stage'),
        DetectorOptions('dbnet_resnet18_totaltext_mmocr_size', [dbnet], name='DBNet, as shipped'),
        DetectorOptions(*dbnet_model, name='DBNet, tuned', layout='tuned', precision='fastest'),
        DetectorOptions(*dbnet_model, name='DBNet, tuned, float32', layout='tuned'),
    ]


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('totaltext', type=Path, help="Total-Text's directory, in MMOCR's layout")
    parser.add_argument('dbnet', type=Path, help='a checkpoint of configs/nask/rivals/dbnet_resnet18_totaltext.py')
    parser.add_argument('--out', type=Path, default=Path('results/bench'))
    parser.add_argument('--limit', type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        rows = [build_row(options, 'cpu') for options in build_detector_options(arguments.dbnet, Path(directory))]
    dataset = read_dataset(arguments.totaltext, limit=arguments.limit)
    report, failures = run_benchmark([*rows, BenchmarkRow('RapidOCR', [TimedRapidOCR()])], [dataset], arguments.out)
    print(report, *failures, sep='\n')
