"""The output type of `ComicReader`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from nask_core.structures.page import Page
from nask_core.structures.recognition import RecognitionResult

CANDIDATES_KEY = 'rec_candidates'


@dataclass(frozen=True, eq=False)
class ComicResult:
    """The sound effects of one comic page.

    Attributes:
        page: The regions with their transcriptions and links. Its `size` is the image's width and height.
        det_scores, rec_scores: A detection and a recognition confidence in [0, 1] for each region.
        words: A dict with `text` and the indices of its `regions` for each word, in reading order.
        recognitions: The recognizer's output for each region. It is empty for a result that was read from a file.
    """

    page: Page
    det_scores: list[float]
    rec_scores: list[float]
    words: list[dict[str, Any]]
    recognitions: Sequence[RecognitionResult] = field(default=(), repr=False, kw_only=True)

    @cached_property
    def polygons(self) -> list[list[float]]:
        """Return a flat x, y list for each region, in pixels."""
        return [vertices.ravel().tolist() for vertices in self.page.polygons]

    @cached_property
    def texts(self) -> list[str]:
        """Return the transcription of each region."""
        return list(self.page.texts)

    @cached_property
    def candidates(self) -> list[list[str]]:
        """Return the likeliest texts of each region, best first, or an empty list if they are unknown."""
        return [recognition.candidates for recognition in self.recognitions]

    def apply_word_prior(self, word_counts: Mapping[str, int]) -> 'ComicResult':
        """Return the prediction with its texts rescored by `word_counts`, as in `RecognitionResult`."""
        if not (word_counts and self.recognitions):
            return self
        recognitions = [recognition.apply_word_prior(word_counts) for recognition in self.recognitions]
        page = replace(self.page, texts=tuple(recognition.text for recognition in recognitions))
        words = [page.to_word(word['regions']) for word in self.words]
        rec_scores = [recognition.score for recognition in recognitions]
        return replace(self, page=page, rec_scores=rec_scores, words=words, recognitions=recognitions)

    def to_json(self) -> dict[str, Any]:
        """Return the content of the page's record."""
        width, height = self.page.size or (None, None)
        return {
            'width': width,
            'height': height,
            'det_polygons': self.polygons,
            'det_scores': self.det_scores,
            'rec_texts': self.texts,
            'rec_scores': self.rec_scores,
            **({CANDIDATES_KEY: self.candidates} if any(self.candidates) else {}),
            'links': [list(link) for link in self.page.links],
            'words': self.words,
        }
