"""The output types of `SceneReader`."""

from dataclasses import dataclass
from typing import Any


class TextLine(dict[str, Any]):
    """One line of a `SceneText`. It is a dict, as in the JSON record, whose items are also typed attributes."""

    @property
    def text(self) -> str:
        """Return the line's words, joined by spaces."""
        return self['text']

    @property
    def regions(self) -> list[int]:
        """Return the indices of the line's words in the lists of `SceneText`."""
        return self['regions']

    @property
    def polygon(self) -> list[float]:
        """Return the flat x, y pixel coordinates of a polygon that follows the line."""
        return self['polygon']

    @property
    def confidence(self) -> float:
        """Return the recognizer's mean confidence in the line's characters, in [0, 1]."""
        return self['confidence']


@dataclass(frozen=True)
class SceneText:
    """The words and lines of one image. All lists but `lines` have one entry per word, in reading order.

    Attributes:
        width, height: The image's size in pixels.
        polygons: Flat lists of x, y pixel coordinates.
        scores: The detector's scores, in [0, 1].
        texts: The transcriptions.
        confidences: The recognizer's scores, in [0, 1].
        lines: The lines, in reading order.
    """

    width: int
    height: int
    polygons: list[list[float]]
    scores: list[float]
    texts: list[str]
    confidences: list[float]
    lines: list[TextLine]

    @property
    def text(self) -> str:
        """Return the lines' texts, joined by newlines."""
        return '\n'.join(line.text for line in self.lines)

    def to_json(self) -> dict[str, Any]:
        """Return the content of the image's record."""
        return {
            'width': self.width,
            'height': self.height,
            'det_polygons': self.polygons,
            'det_scores': self.scores,
            'rec_texts': self.texts,
            'rec_scores': self.confidences,
            'lines': [dict(line) for line in self.lines],
        }
