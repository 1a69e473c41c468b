"""End-to-end tests of `ComicReader` with the pretrained models."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from coo.datasets.pages import read_labeled_pages
from nask_core import ComicReader, ModelError
from nask_core.annotations.schema import box_to_polygon
from nask_core.comics.recognition.regions import recognize_regions
from nask_core.evaluation.end_to_end import (
    compute_detection_hmean,
    compute_end_to_end_hmean,
    evaluate_page,
    sum_page_counts,
)
from nask_core.visualization.fonts import FONT_PATH

ROOT = Path(__file__).parents[3]
EXPECTED_WORDS = {
    ROOT / 'samples' / 'comic' / 'page.png': ['ドン', 'ザワザワ', 'ぴょん', 'ゴロゴロ'],
    ROOT / 'tests' / 'support' / 'shorter_words.png': ['ドン', 'ザワッ', 'ぴょん', 'ピカッ'],
}
PAGE = next(iter(EXPECTED_WORDS))


@pytest.fixture(scope='module')
def reader():
    return ComicReader()


def get_sorted_words(result):
    return sorted(word['text'] for word in result.words)


@pytest.mark.parametrize(
    ('transform', 'copy_count'),
    [
        (lambda page: page, 1),
        (lambda page: np.hstack([page, page]), 2),
        (lambda page: np.vstack([page] * 6), 6),
        (lambda page: np.tile(page, (2, 3)), 6),
        (lambda page: cv2.resize(page, None, fx=3, fy=3), 1),
        (lambda page: cv2.resize(page, None, fx=0.52, fy=0.52, interpolation=cv2.INTER_AREA), 1),
        (lambda page: 255 - page, 1),
        (lambda page: (page[..., None] * [0.75, 0.95, 1]).astype(np.uint8), 1),
    ],
    ids=['page', 'spread', 'strip', 'grid', 'large_scan', 'small_scan', 'negative', 'color'],
)
@pytest.mark.parametrize('path', EXPECTED_WORDS, ids=lambda path: path.stem)
@pytest.mark.one_stack
def test_comic_reader_reads_all_words_in_each_layout(reader, path, transform, copy_count):
    assert get_sorted_words(reader(transform(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)))) == sorted(
        EXPECTED_WORDS[path] * copy_count
    )


def test_comic_reader_reads_single_panel(reader):
    assert get_sorted_words(reader(cv2.imread(str(PAGE))[420:790, 385:806])) == ['ザワザワ']


def test_comic_reader_applies_min_score_and_page_height(reader):
    scores = reader(PAGE).to_json()['det_scores']
    assert ComicReader(min_score=(scores[1] + scores[2]) / 2)(PAGE).to_json()['det_scores'] == scores[:2]
    assert get_sorted_words(ComicReader(page_height=1170)(PAGE)) == sorted(EXPECTED_WORDS[PAGE])
    assert get_sorted_words(ComicReader(page_height=20_000)(PAGE)) != sorted(EXPECTED_WORDS[PAGE])
    with pytest.raises(ModelError, match='at least 100'):
        ComicReader(page_height=3)


def test_comic_reader_meets_accuracy_thresholds_on_real_pages(reader, real_data):
    pages = read_labeled_pages(real_data / 'manga' / 'textdet_val.json')
    counts, is_correct = [], []
    for page, (_, image, result) in zip(pages, reader.stream([page.path for page in pages]), strict=True):
        counts.append(evaluate_page(page.effects, page.ignored, result.to_json()))
        recognitions = recognize_regions(reader.pipeline.recognition_backend, image, page.effects.polygons)
        is_correct += [
            recognition.text == text for recognition, text in zip(recognitions, page.effects.texts, strict=True)
        ]
    assert compute_detection_hmean(sum_page_counts(counts)) > 0.8
    assert compute_end_to_end_hmean(sum_page_counts(counts)) > 0.55
    assert np.mean(is_correct) > 0.76
    assert np.mean([page_counts.detections for page_counts in counts if not page_counts.regions]) < 0.2


@pytest.mark.parametrize('text', ['ガタン', 'ゴゴゴゴ', 'ガタンゴトン', 'ドキドキドキドキ'])
@pytest.mark.parametrize('size', [(32, 256), (256, 32)])
def test_recognize_regions_reads_long_narrow_crop(reader, text, size):
    crop = Image.new('RGB', size, 'white')
    for index, character in enumerate(text):
        center = [(index + 0.5) * side / len(text) if side > 32 else 16 for side in size]
        ImageDraw.Draw(crop).text(center, character, 'black', ImageFont.truetype(FONT_PATH, 30), 'mm', stroke_width=1)
    assert (
        recognize_regions(reader.pipeline.recognition_backend, np.array(crop), [box_to_polygon(0, 0, *size)])[0].text
        == text
    )
