"""TRBA (Baek et al., 2019), which also loads the checkpoints that COO's authors released."""

import re
from typing import Any

from mmocr.registry import MODELS
from torch import Tensor, nn

from coo.recognition.vertical_text import BestViewRecognizer

# Each of the authors' state-dict keys is rewritten by the first pattern that matches it.
_RESNET, _LOCALIZER = r'FeatureExtraction\.ConvNet\.', r'Transformation\.LocalizationNetwork\.'
_KEY_RULES: list[tuple[str, Any]] = [
    (_LOCALIZER + r'conv\.(\d+)', lambda m: f'preprocessor.convs.{int(m[1]) // 4}.{int(m[1]) % 4}'),
    (_LOCALIZER + r'localization_fc1\.0', 'preprocessor.hidden'),
    (_LOCALIZER + r'localization_fc2', 'preprocessor.points'),
    (_RESNET + r'(conv|bn)0_(\d)', lambda m: f'backbone.stem.{int(m[2]) - 1}.{int(m[1] == "bn")}'),
    (_RESNET + r'(conv|bn)4_(\d)', lambda m: f'backbone.closers.3.{2 * int(m[2]) - 2}.{int(m[1] == "bn")}'),
    (_RESNET + r'(conv|bn)(\d)', lambda m: f'backbone.closers.{int(m[2]) - 1}.{int(m[1] == "bn")}'),
    (_RESNET + r'layer(\d)\.(\d)\.downsample', lambda m: f'backbone.stages.{int(m[1]) - 1}.{m[2]}.shortcut'),
    (
        _RESNET + r'layer(\d)\.(\d)\.(conv|bn)(\d)',
        lambda m: f'backbone.stages.{int(m[1]) - 1}.{m[2]}.{"first" if m[4] == "1" else "second"}.{int(m[3] == "bn")}',
    ),
    (r'SequenceModeling\.(\d)\.rnn', r'encoder.lstms.\1'),
    (r'SequenceModeling\.(\d)\.linear', r'encoder.linears.\1'),
    (r'Prediction\.attention_cell\.i2h', 'decoder.key'),
    (r'Prediction\.attention_cell\.h2h', 'decoder.query'),
    (r'Prediction\.attention_cell\.score', 'decoder.energy'),
    (r'Prediction\.attention_cell\.rnn', 'decoder.cell'),
    (r'Prediction\.generator', 'decoder.classifier'),
    (r'Prediction\.char_embeddings', 'decoder.embedding'),
]
# The authors' class order is pad, unknown, start, end, space, characters.
# MMOCR's is characters, start, end, pad, unknown.
_FIRST_CHARACTER_ID, _SPECIAL_TOKEN_IDS = 5, [2, 3, 0, 1]


@MODELS.register_module()
class TRBA(BestViewRecognizer):
    """Recognize text with TRBA, from MMOCR's checkpoints or those in the layout of COO's authors."""

    def init_weights(self) -> None:
        """Apply Kaiming initialization and zero the biases, except in the rectifier's output layer."""
        for name, parameter in self.named_parameters():
            if name.startswith('preprocessor.points'):
                continue
            if parameter.ndim > 1:
                nn.init.kaiming_normal_(parameter)
            elif 'bias' in name:
                nn.init.zeros_(parameter)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        """Convert the authors' keys and class order in `state_dict`, then load it."""
        for name in list(state_dict):
            if name.startswith(f'{prefix}Transformation.GridGenerator.'):
                del state_dict[name]  # constants that `TPSRectifier` recomputes
            elif rule := next((rule for rule in _KEY_RULES if re.match(rule[0], name.removeprefix(prefix))), None):
                new_name, tensor = re.sub(*rule, name, count=1), state_dict.pop(name)
                if 'decoder.classifier' in new_name or 'decoder.embedding' in new_name:
                    tensor = tensor[[*range(_FIRST_CHARACTER_ID, len(tensor)), *_SPECIAL_TOKEN_IDS]]
                state_dict[new_name] = tensor
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
