"""The two detectors of the COO paper's Table 2, as modules for MMOCR's `SingleStageTextDetector`."""

from coo.detection.bezier_head import BezierHead
from coo.detection.bezier_loss import BezierModuleLoss
from coo.detection.bezier_postprocessor import BezierPostprocessor
from coo.detection.bifpn import BiFPN
from coo.detection.spn import SPNHead, SPNModuleLoss, SPNPostprocessor

__all__ = [
    'BezierHead',
    'BezierModuleLoss',
    'BezierPostprocessor',
    'BiFPN',
    'SPNHead',
    'SPNModuleLoss',
    'SPNPostprocessor',
]
