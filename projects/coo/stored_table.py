"""Count tables that are saved in a model's state dict."""

import json

import torch
from torch import Tensor, nn

from nask_core.comics.recognition.priors import CountTable


class StoredTable(CountTable, nn.Module):
    """A `CountTable` whose content is saved as the module's extra state."""

    def get_extra_state(self) -> Tensor:
        """Return the content as a uint8 tensor of UTF-8 JSON."""
        text = json.dumps(self.content, ensure_ascii=False, separators=(',', ':'))
        return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        """Load the content from `state`, a uint8 tensor of UTF-8 JSON. JSON null leaves the table unchanged."""
        content = json.loads(state.cpu().numpy().tobytes())
        if content is not None:
            self.set_content(content)
