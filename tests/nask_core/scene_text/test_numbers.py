import numpy as np
import pytest

from nask_core.geometry.text_layout import UNIT_SQUARE
from nask_core.scene_text.fragments import Fragment, fit_box_ribbon
from nask_core.scene_text.segments import Segment
from nask_core.scene_text.transcription import SegmentTranscriber
from nask_core.scene_text.words import split_into_words
from nask_core.structures.recognition import LineTranscription


class ScriptedRecognizer:
    """Returns the (text, confidence) pairs of `results`, one for each crop."""

    crop_height, workers, batch_size = 16, 1, 1

    def __init__(self, results):
        self.results = list(results)

    def read_lines(self, crops):
        text, confidence = self.results.pop(0)
        indices = np.flatnonzero([character != ' ' for character in text])
        scores, positions = np.full(len(indices), confidence), (indices + 0.5) / len(text)
        return [LineTranscription(list(text.replace(' ', '')), scores, positions, np.diff(indices) - 1.0)]


@pytest.mark.parametrize(
    ('results', 'expected'),
    [
        ([('6.00', 0.99)], '6.00'),
        ([('Total', 0.6)], 'Total'),
        ([('6 00', 0.99), ('6.00', 0.85)], '6.00'),
        ([('6 00', 0.99), ('6.00', 0.5)], '6 00'),
        ([('6 00', 0.98), ('600', 0.99)], '6 00'),
        ([('1.010', 0.5), ('1.00', 0.98)], '1.00'),
        ([('7.00', 0.5), ('700', 0.98)], '7.00'),
        ([('$8.20', 0.6), ('S8.20', 0.98)], '$8.20'),
        ([('3.61\u2713', 0.99)], '3.61 \u2713'),
    ],
)
def test_transcribe_document_retries_only_doubtful_numbers(results, expected):
    box = UNIT_SQUARE * (30, 20)
    ribbon, recognizer = fit_box_ribbon(box, 1), ScriptedRecognizer(results)
    transcriber = SegmentTranscriber(recognizer, np.zeros((20, 30, 3), np.uint8))
    (hypothesis,) = transcriber.transcribe_document([Segment([Fragment(box, 1, [ribbon])], ribbon)], 1)
    assert ' '.join(word.text for word in split_into_words(hypothesis)) == expected
    assert not recognizer.results
