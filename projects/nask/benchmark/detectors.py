"""The interface through which the benchmark runs any text detector, and times each inference stage."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mmengine.config import Config

from nask_core.structures.regions import Regions

STAGES = ('decode', 'resize', 'networks', 'polygons')


@dataclass(frozen=True)
class DetectorOptions:
    """The options of one `--model` group. By default, NASK is optimized for inference, and others run as in MMOCR."""

    model: str
    weights: Sequence[Path] = ()  # one file per seed
    name: str | None = None
    precision: str | None = None  # a torch dtype's name, or 'fastest'
    layout: str | None = None  # 'tuned' is channels-last with BatchNorm folded in; 'plain' is unoptimized
    threshold: float | None = None
    short_side: int | None = None  # in pixels; replaces the model's own resizing
    data: Sequence[Path] = ()  # the datasets to run on; empty means all


class TimedDetector:
    """Base class: a subclass implements `detect_regions`, and wraps its stages in `time_stage`.

    Time outside the other stages is attributed to 'polygons'.
    """

    setting: str  # the runtime or memory layout, and the precision
    parameter_count: int
    weights_path: Path
    config_path: Path | None = None
    config: Config | None = None  # with the options applied
    stored_threshold: float | None = None  # the one in the weights, if any
    input_size: tuple[int, int] | None = None  # the width and height of the last image's network input, in pixels

    def __init__(self) -> None:
        self.stage_seconds: dict[str, float] = defaultdict(float)

    def detect_regions(self, path: Path) -> Regions:
        """Return the scored regions in the image at `path`."""
        raise NotImplementedError

    def set_threshold(self, threshold: float) -> None:
        """Let inference skip the regions that score below `threshold`. Evaluation discards them in any case."""

    def count_flops(self, paths: Sequence[Path]) -> float | None:
        """Return the mean multiply-adds for the images at `paths`, or None if they cannot be counted."""
        return None

    def measure_peak_bytes(self, path: Path) -> int | None:
        """Return the peak tensor memory for the image at `path`, or None if it cannot be measured."""
        return None

    def read_clock(self) -> float:
        """Return a monotonic timestamp in seconds."""
        return time.perf_counter()

    @contextmanager
    def time_stage(self, stage: str) -> Iterator[None]:
        """Add the duration of the block, or of the decorated function, to `stage`."""
        start = self.read_clock()
        yield
        self.stage_seconds[stage] += self.read_clock() - start

    def time_detection(self, path: Path) -> tuple[Regions, list[float]]:
        """Return the regions in the image at `path`, and the milliseconds of each of `STAGES`."""
        self.stage_seconds.clear()
        self.input_size = None
        with self.time_stage('total'):
            regions = self.detect_regions(path)
        milliseconds = [1000.0 * self.stage_seconds[stage] for stage in STAGES[:-1]]
        return regions, [*milliseconds, 1000 * self.stage_seconds['total'] - sum(milliseconds)]
