"""Tests of small sound effects inside large ones."""

import pytest

from comics import make_box
from nask_core.comics.fragments import RecognizedRegion
from nask_core.comics.nesting import merge_downscaled_pass, remove_nested_parts
from nask_core.structures.detections import Detections
from nask_core.structures.recognition import RecognitionResult

LARGE, SMALL, HALF = make_box(0, 0, 600, 300), make_box(50, 50, 90, 40), make_box(300, 0, 300, 300)


def test_merge_downscaled_pass_keeps_nested_region_and_suppresses_fragment():
    detections, downscaled = Detections(800, 800, [SMALL, HALF], [0.9, 0.6]), Detections(800, 800, [LARGE], [0.7])
    assert merge_downscaled_pass(detections, downscaled, 100).scores == [0.9, 0.7]


@pytest.mark.parametrize(
    ('text', 'score', 'expected_count'), [('カチ', 0.9, 2), ('カチ', 0.2, 1), ('ッ', 0.9, 1), ('オン', 0.9, 1)]
)
def test_remove_nested_parts_keeps_only_legible_distinct_words(text, score, expected_count):
    regions = [
        RecognizedRegion(LARGE, 0.7, RecognitionResult('ドオン', 0.9)),
        RecognizedRegion(SMALL, 0.6, RecognitionResult(text, score)),
    ]
    assert remove_nested_parts(regions) == regions[:expected_count]
