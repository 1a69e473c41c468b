"""The registered form of `ProposalGenerator`."""

from collections.abc import Sequence

import torch
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample

from nask.models.heads.tis_head import TISMaps
from nask_core.detection.proposals import ProposalGenerator, Proposals


@MODELS.register_module()
class RectangleProposer(ProposalGenerator):
    """Propose the minimum-area rectangle of each connected component in a padded batch of TIS maps.

    `weak_threshold` and `strong_threshold` give the second stage alternatives, so they suit a head with a `check_loss`.

    Args:
        source: The map to threshold. 'text' follows the paper and merges words that touch. 'kernel' takes the
            kernel map's components and expands their rectangles by the predicted text height.
        threshold: Probability above which a cell belongs to a component: the paper's T_tr.
        stride: Input pixels per cell.
        min_cells: Components with fewer cells are dropped.
        max_proposals: Maximum per image, strongest first, which bounds the run time on noise.
        weak_threshold: Lower threshold that adds the components which are new at it, or join or greatly extend others.
        strong_threshold: Higher threshold that adds the fragments of each component which splits at it.
    """

    def __call__(self, maps: TISMaps, data_samples: Sequence[TextDetDataSample]) -> list[Proposals]:
        """Return each image's proposals from `maps`, cropped to the `img_shape` of its entry in `data_samples`."""
        batch_logits, log_heights = torch.stack([getattr(maps, self.source), maps.log_height]).detach().cpu().numpy()
        proposals = []
        for logits, log_height, sample in zip(batch_logits, log_heights, data_samples, strict=True):
            unpadded = tuple(slice(-(-side // self.stride)) for side in sample.img_shape[:2])
            proposals.append(self.generate_proposals(logits[unpadded], log_height[unpadded]))
        return proposals
