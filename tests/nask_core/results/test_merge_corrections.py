import json

import numpy as np
import pytest

from nask_core.results.corrections import extract_corrections
from nask_core.results.merging import merge_corrections
from nask_core.results.provenance import SourceIdentity
from nask_core.results.record import PageRecord
from nask_core.structures.recognition import RecognitionResult

POLYGONS = [[x, 0, x + 5, 0, x + 5, 5, x, 5] for x in (0, 10, 20, 30)]
CONTENT = {
    'det_polygons': POLYGONS[:3],
    'det_scores': [0.9, 0.8, 0.7],
    'rec_texts': ['a', 'b', 'c'],
    'rec_scores': [0.6] * 3,
    'links': [[0, 1]],
    'words': [{'text': 'ab', 'regions': [0, 1]}, {'text': 'c', 'regions': [2]}],
}


class FakePipeline:
    """Recognizes every region as `x`, and links the regions in consecutive pairs."""

    def normalize_image(self, image):
        return image

    def recognize_regions(self, image, vertices, is_detected):
        return [RecognitionResult('x', 0.5)] * len(vertices)

    def link_page(self, page):
        return tuple((index, index + 1) for index in range(0, len(page.texts) - 1, 2))

    def sort_words(self, page, links, image):
        return page.get_word_chains(links)


def merge_edits(**edits):
    saved_json = json.loads(json.dumps(PageRecord.from_result(CONTENT, SourceIdentity('1.png', 'pixels-1')).to_json()))
    corrections = extract_corrections(PageRecord.from_json({**saved_json, **edits}))
    return merge_corrections(corrections, np.zeros((10, 40, 3), np.uint8), FakePipeline()).to_json()


def test_merge_recognizes_unedited_texts_again():
    assert merge_edits()['rec_texts'] == ['x'] * 3


def test_merge_keeps_edited_texts_and_recognizes_empty_texts():
    result = merge_edits(rec_texts=['A', '', 'c'])
    assert (result['rec_texts'], result['rec_scores']) == (['A', 'x', 'c'], [1, 0.5, 1])


def test_merge_keeps_link_deleted_and_links_appended_region():
    result = merge_edits(links=[], det_polygons=POLYGONS)
    assert (result['links'], result['det_scores']) == ([[2, 3]], [0.9, 0.8, 0.7, 1])


def test_merge_keeps_edited_words_including_omissions():
    words = [{'text': 'edited', 'regions': [2, 0]}]
    result = merge_edits(words=words)
    assert (result['words'], result['links']) == (words, [[2, 0]])


def test_merge_applies_edited_texts_to_reordered_words():
    result = merge_edits(words=CONTENT['words'][::-1], rec_texts=['A', 'b', 'c'])
    assert [word['text'] for word in result['words']] == ['c', 'Ab']


@pytest.mark.parametrize(
    'edits',
    [
        {'rec_texts': ['###', 'b', 'c']},
        {'rec_texts': ['\uff03' * 3, 'b', 'c'], 'words': CONTENT['words'][::-1]},
    ],
)
def test_merge_moves_ignored_region_out_of_links_and_words(edits):
    result = merge_edits(**edits)
    assert (result['ignored_polygons'], result['det_polygons']) == (POLYGONS[:1], POLYGONS[1:3])
    assert (result['det_scores'], result['rec_texts']) == ([0.8, 0.7], ['b', 'c'])
    assert sorted(index for word in result['words'] for index in word['regions']) == [0, 1]
    assert 'a' not in ''.join(word['text'] for word in result['words'])
