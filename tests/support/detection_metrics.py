"""Detection metrics on plain polygon lists."""

from nask_core.evaluation import protocols
from nask_core.evaluation.comparison import compare_regions
from nask_core.structures.regions import Regions


def compare_polygons(*images):
    """Return a comparison for each of `images`: (ground-truth polygons, detected polygons[, ignore flags])."""
    return compare_regions(
        [(Regions(ground_truths, *ignored), Regions(detections)) for ground_truths, detections, *ignored in images]
    )


def compute_hmean(*images, min_iou=0.5):
    """Return the IoU protocol's hmean at `min_iou` over `images`, given as for `compare_polygons`."""
    return protocols.aggregate_metrics(
        protocols.count_iou_matches(image, min_iou=min_iou) for image in compare_polygons(*images)
    )['hmean']
