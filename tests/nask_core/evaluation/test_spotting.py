import json

import numpy as np
import pytest

from nask.evaluation import WordSpottingMetric
from nask_core import InputError
from nask_core.evaluation.protocols import MatchCounts
from nask_core.evaluation.spotting import count_spotting_matches, read_lexicon, strip_punctuation
from nask_core.structures.regions import Regions
from shapes import BOX, REPAIRABLE_POLYGONS

DISTANT_BOX = np.add(BOX, 200)


def count_single_prediction(ground_truth_text, predicted_text, lexicon=None, polygon=BOX):
    """Return the counts of one prediction, on an image that also has an undetected word."""
    ground_truth = Regions([BOX, DISTANT_BOX], texts=[ground_truth_text, 'other'])
    return count_spotting_matches([(ground_truth, Regions([polygon], texts=[predicted_text]))], lexicon=lexicon)[0]


@pytest.mark.parametrize(
    ('text', 'expected'), [("Joe's", 'Joe'), ('-Open-', 'Open'), ('"Stop!"', 'Stop'), ('a.b', 'a b'), ('x-y', 'x-y')]
)
def test_strip_punctuation_normalizes_ground_truth(text, expected):
    assert strip_punctuation(text) == expected


@pytest.mark.parametrize(
    ('ground_truth_text', 'predicted_text', 'expected'),
    [
        ('Café!', 'CAFE\u0301', (1, 1, 1, 2)),
        ('Stop!', 'Stop!', (0, 1, 0, 2)),  # a prediction's punctuation is not stripped
        ('Stop', 'Shop', (0, 1, 0, 2)),
        ('-X-ray-', 'x-ray', (1, 1, 1, 2)),
        ('Οδός', 'οδός', (1, 1, 1, 2)),
        *((ignored, 'word', (0, 0, 0, 1)) for ignored in ('of', '1987', '###', 'a.b.c', 'a\u00d7b', None)),
        *((ignored, ignored, (0, 0, 0, 1)) for ignored in ('улица', '图书馆', 'ドカン')),
    ],
)
def test_spotting_counts_true_positive_false_positive_and_ignored_words(ground_truth_text, predicted_text, expected):
    assert count_single_prediction(ground_truth_text, predicted_text) == MatchCounts(*expected)


def test_spotting_wrong_text_consumes_match():
    predictions = Regions([BOX, BOX], texts=['shop', 'stop'])
    assert count_spotting_matches([(Regions([BOX], texts=['stop']), predictions)]) == [MatchCounts(0, 2, 0, 1)]


def test_spotting_drops_invalid_polygon():
    assert count_single_prediction('stop', 'stop', polygon=REPAIRABLE_POLYGONS['bow-tie']) == MatchCounts(0, 0, 0, 2)


def test_lexicon_corrects_one_edit_and_drops_more_distant_text():
    assert [
        count_single_prediction('stop', predicted_text, ['go', 'Stop'])[:2]
        for predicted_text in ('st0p', 'stop!', '5t0p')
    ] == [(1, 1), (1, 1), (0, 0)]


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16'])
def test_read_lexicon_handles_encodings_and_crlf(tmp_path, encoding):
    (tmp_path / 'words.txt').write_text('café \n\nstop\n', encoding, newline='\r\n')
    assert read_lexicon(tmp_path / 'words.txt') == ['café', 'stop']


def test_spotting_rejects_regions_without_texts():
    with pytest.raises(InputError, match='predictions with texts'):
        count_single_prediction('stop', None)
    with pytest.raises(InputError, match='truth with texts'):
        count_spotting_matches([(Regions([BOX]), Regions([BOX], texts=['stop']))])


def test_spotting_metric_applies_lexicon(tmp_path):
    (tmp_path / 'words.txt').write_text('stop')
    sample = {
        'gt_instances': {'polygons': [BOX], 'ignored': [False], 'texts': ['stop']},
        'pred_instances': {'polygons': [BOX], 'scores': [1], 'texts': ['st0p']},
    }
    for lexicon, expected in ((None, 0), (tmp_path / 'words.txt', 1)):
        metric = WordSpottingMetric(lexicon)
        metric.process(None, [sample])
        assert metric.evaluate(1)['spotting/hmean'] == expected


def test_total_text_test_split_has_1811_scored_words(real_data):
    pairs = []
    for image in json.loads((real_data / 'totaltext' / 'textdet_test.json').read_bytes())['data_list']:
        polygons, ignored, texts = (
            [instance[key] for instance in image['instances']] for key in ('polygon', 'ignore', 'text')
        )
        pairs.append((Regions(polygons, ignored, texts=texts), Regions()))
    assert sum(image_counts.ground_truths for image_counts in count_spotting_matches(pairs)) == 1811
