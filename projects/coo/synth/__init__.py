"""Generate synthetic sound effects and comic pages."""

from coo.synth.datasets import SyntheticDetDataset, SyntheticRecogDataset
from coo.synth.generator import ComicGenerator
from coo.synth.stroke_dataset import SyntheticStrokeDataset
from coo.synth.transforms import DrawEffects

__all__ = ['ComicGenerator', 'DrawEffects', 'SyntheticDetDataset', 'SyntheticRecogDataset', 'SyntheticStrokeDataset']
