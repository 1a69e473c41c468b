"""Tests of merging the fragments of a split word, with a fake recognizer."""

import pytest

from comics import make_box
from nask_core.comics.fragments import RecognizedRegion, merge_fragments
from nask_core.structures.recognition import RecognitionResult


def merge_boxes(results_by_span, strong_spans, weak_spans=()):
    """Return the x range and text of each merged region. The boxes are 40 pixels high, and given by their x ranges."""

    def get_span(polygon):
        return polygon[:, 0].min(), polygon[:, 0].max()

    def recognize_boxes(polygons):
        return [RecognitionResult(*results_by_span.get(get_span(polygon), ('?', 0))) for polygon in polygons]

    strong, weak = (
        [make_box(left, 0, right - left, 40) for left, right in spans] for spans in (strong_spans, weak_spans)
    )
    regions = [RecognizedRegion(polygon, 0.7, *recognize_boxes([polygon])) for polygon in strong]
    return [
        (get_span(region.polygon), region.recognition.text)
        for region in merge_fragments(regions, weak, recognize_boxes)
    ]


@pytest.mark.parametrize(
    ('second_text', 'gap', 'union', 'is_merged'),
    [
        ('ン', 5, ('ドン', 0.9), True),
        ('ア', 30, ('ドァ', 0.9), True),
        ('ン', 30, ('ドン', 0.9), False),
        ('ア', 60, ('ドァ', 0.9), False),
        ('ン', 5, ('ドン', 0.5), False),
        ('ン', 5, ('ド', 0.99), False),
        ('ド', 5, ('ドド', 0.99), False),
    ],
    ids=['adjacent', 'corrected', 'link', 'distant', 'unlikely', 'fragment_ignored', 'repetition'],
)
def test_merge_fragments_requires_union_that_explains_both(second_text, gap, union, is_merged):
    first_span, second_span, union_span = (0, 40), (40 + gap, 80 + gap), (0, 80 + gap)
    results = {first_span: ('ド', 0.9), second_span: (second_text, 0.9), union_span: union}
    expected = [(union_span, union[0])] if is_merged else [(first_span, 'ド'), (second_span, second_text)]
    assert merge_boxes(results, [first_span, second_span]) == expected


def test_merge_fragments_uses_weak_detections_only_to_extend_regions():
    results = {
        (0, 40): ('ダ', 0.9),
        (45, 85): ('ア', 0.9),
        (90, 130): ('ン', 0.5),
        (0, 85): ('ダァ', 0.8),
        (0, 130): ('ダァン', 0.9),
        (300, 340): ('ゴ', 0.9),
    }
    assert merge_boxes(results, [(0, 40), (45, 85)], [(300, 340), (90, 130)]) == [((0, 130), 'ダァン')]
