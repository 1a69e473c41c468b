"""The registered modules of the NASK detector."""

from nask.models.backbones.timm_features import TimmFeatures
from nask.models.data_preprocessors.stacked_preprocessor import StackedPreprocessor
from nask.models.detectors.nask import NASK
from nask.models.detectors.single_stage import FirstStageAlone, SecondStageAlone
from nask.models.heads.fox_head import FOXHead
from nask.models.heads.scale_head import ScaleHead
from nask.models.heads.tis_head import TISHead
from nask.models.module_losses.fox_loss import FOXModuleLoss
from nask.models.module_losses.quality_loss import CheckModuleLoss
from nask.models.module_losses.tis_loss import TISModuleLoss
from nask.models.module_losses.warp_loss import WarpModuleLoss
from nask.models.necks.attention import GSCA, CrissCrossAttention, DualAttention
from nask.models.necks.gsca_neck import GSCANeck
from nask.models.postprocessors.fox_postprocessor import FOXPostprocessor
from nask.models.postprocessors.rectangle_proposer import RectangleProposer
from nask.models.roi.extractors import GeoAlignExtractor, RoIAlignExtractor, RoIPoolExtractor
from nask.models.roi.sampler import RibbonRoISampler

__all__ = [
    'GSCA',
    'NASK',
    'CheckModuleLoss',
    'CrissCrossAttention',
    'DualAttention',
    'FOXHead',
    'FOXModuleLoss',
    'FOXPostprocessor',
    'FirstStageAlone',
    'GSCANeck',
    'GeoAlignExtractor',
    'RectangleProposer',
    'RibbonRoISampler',
    'RoIAlignExtractor',
    'RoIPoolExtractor',
    'ScaleHead',
    'SecondStageAlone',
    'StackedPreprocessor',
    'TISHead',
    'TISModuleLoss',
    'TimmFeatures',
    'WarpModuleLoss',
]
