"""The evaluation protocols as MMOCR metrics, for any detector."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mmengine.evaluator import BaseMetric
from mmocr.registry import METRICS
from torch import Tensor

from nask_core.evaluation import protocols
from nask_core.evaluation.comparison import compare_regions
from nask_core.evaluation.spotting import count_spotting_matches, read_lexicon
from nask_core.evaluation.threshold import select_score_threshold
from nask_core.structures.regions import Regions

RegionPairs = list[tuple[Regions, Regions]]


def _tensor_to_list(values: Any) -> Any:
    return values.tolist() if isinstance(values, Tensor) else values


class ProtocolMetric(BaseMetric):
    """Compute precision, recall and hmean under `protocol`, at a score threshold that is fixed in advance.

    Args:
        score_threshold: Predictions that score lower are dropped, for detectors that, unlike NASK, apply no threshold.
        **kwargs: Passed to mmengine's `BaseMetric`, such as `prefix`.
    """

    protocol: protocols.EvaluationProtocol
    min_iou: float = 0

    def __init__(self, score_threshold: float = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.score_threshold = score_threshold

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        """Append the ground-truth and predicted regions of `data_samples` to `results`. `data_batch` is unused."""
        for sample in data_samples:
            ground_truth, predictions = sample['gt_instances'], sample['pred_instances']
            self.results.append(
                (
                    Regions(
                        ground_truth['polygons'],
                        ignored=_tensor_to_list(ground_truth['ignored']),
                        texts=ground_truth.get('texts', ()),
                    ),
                    Regions(
                        predictions['polygons'],
                        scores=_tensor_to_list(predictions['scores']),
                        texts=predictions.get('texts', ()),
                    ),
                )
            )

    def compute_metrics(self, results: RegionPairs) -> dict[str, float]:
        """Return precision, recall and hmean, aggregated over the images in `results`."""
        return protocols.aggregate_metrics(
            self.protocol(comparison, self.score_threshold) for comparison in compare_regions(results, self.min_iou)
        )


@METRICS.register_module()
class IoUProtocolMetric(ProtocolMetric):
    """Evaluate detections with the IoU protocol.

    Args:
        min_iou: IoU that a match must exceed.
        score_threshold: Predictions that score lower are dropped, for detectors that, unlike NASK, apply no threshold.
        **kwargs: Passed to mmengine's `BaseMetric`, such as `prefix`.
    """

    default_prefix = 'iou'

    def __init__(self, min_iou: float = 0.5, score_threshold: float = 0, **kwargs: Any) -> None:
        super().__init__(score_threshold, **kwargs)
        self.min_iou = min_iou
        self.protocol = partial(protocols.count_iou_matches, min_iou=min_iou)


@METRICS.register_module()
class DetEvalMetric(ProtocolMetric):
    """Evaluate detections with the DetEval protocol.

    Args:
        score_threshold: Predictions that score lower are dropped, for detectors that, unlike NASK, apply no threshold.
        **kwargs: Passed to mmengine's `BaseMetric`, such as `prefix`.
    """

    default_prefix = 'deteval'
    protocol = staticmethod(protocols.count_deteval_matches)


@METRICS.register_module()
class TIoUMetric(ProtocolMetric):
    """Evaluate detections with the tightness-aware IoU (TIoU) protocol.

    Args:
        score_threshold: Predictions that score lower are dropped, for detectors that, unlike NASK, apply no threshold.
        **kwargs: Passed to mmengine's `BaseMetric`, such as `prefix`.
    """

    default_prefix = 'tiou'
    protocol = staticmethod(protocols.count_tiou_matches)


@METRICS.register_module()
class WordSpottingMetric(ProtocolMetric):
    """Evaluate with Total-Text's end-to-end protocol. Ground-truth and predicted instances both need `texts`.

    Args:
        lexicon: Path of a file with one word per line, for the "Full" score. Without it, the score is "None".
        score_threshold: Predictions that score lower are dropped, for detectors that, unlike NASK, apply no threshold.
        **kwargs: Passed to mmengine's `BaseMetric`, such as `prefix`.
    """

    default_prefix = 'spotting'

    def __init__(self, lexicon: str | None = None, score_threshold: float = 0, **kwargs: Any) -> None:
        super().__init__(score_threshold, **kwargs)
        self.lexicon = None if lexicon is None else read_lexicon(lexicon)

    def compute_metrics(self, results: RegionPairs) -> dict[str, float]:
        """Return end-to-end precision, recall and hmean, aggregated over the images in `results`."""
        return protocols.aggregate_metrics(count_spotting_matches(results, self.score_threshold, self.lexicon))


@METRICS.register_module()
class ThresholdSweepMetric(IoUProtocolMetric):
    """Select the score threshold with the highest hmean under the IoU protocol, on validation data only.

    Args:
        min_iou: IoU that a match must exceed.
        score_threshold: Unused, since the metric selects the threshold.
        **kwargs: Passed to mmengine's `BaseMetric`, such as `prefix`.
    """

    default_prefix = 'sweep'

    def compute_metrics(self, results: RegionPairs) -> dict[str, float]:
        """Return the best 'threshold' for `results`, and precision, recall and hmean at that threshold."""
        comparisons = compare_regions(results, self.min_iou)
        threshold = select_score_threshold(comparisons, self.protocol)
        return {
            **protocols.aggregate_metrics(self.protocol(comparison, threshold) for comparison in comparisons),
            'threshold': threshold,
        }
