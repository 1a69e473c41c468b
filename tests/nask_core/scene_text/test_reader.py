import json

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw, ImageFont

from nask_core import InputError, ModelError, SceneReader
from nask_core.evaluation.protocols import aggregate_metrics
from nask_core.evaluation.spotting import count_spotting_matches
from nask_core.geometry.polygons import to_shape
from nask_core.geometry.text_layout import UNIT_SQUARE
from nask_core.scene_text.crops import find_candidate_ribbons
from nask_core.scene_text.documents import complete_fragments, is_document_image, refine_row_direction
from nask_core.scene_text.fragments import Fragment
from nask_core.scene_text.line_ribbons import to_points
from nask_core.scene_text.pipeline import recognize_scene_text
from nask_core.structures.detections import DetectionOutput, Detections
from nask_core.structures.recognition import LineTranscription, RecognitionResult
from nask_core.structures.regions import Regions
from nask_core.visualization.fonts import SCENE_TEXT_FONT_PATH

BADGE_TEXT = 'HARBOUR COFFEE\nSINCE\n1987\nROASTED DAILY'


@pytest.fixture(scope='module')
def reader():
    pytest.importorskip('rapidocr', reason='needs the read extra')
    return SceneReader()


@pytest.mark.parametrize('quarter_turns', range(4))
def test_reader_orders_curved_lines_at_any_rotation(reader, badge, quarter_turns):
    scene_text = reader(np.rot90(cv2.imread(str(badge)), quarter_turns))
    assert scene_text.text == BADGE_TEXT
    assert [line['regions'] for line in scene_text.lines] == [[0, 1], [2], [3], [4, 5]]
    assert scene_text.texts == BADGE_TEXT.split()


def test_lines_have_attributes_and_index_as_dicts(reader, badge):
    scene_text = reader(badge)
    assert json.loads(json.dumps(scene_text.lines)) == scene_text.to_json()['lines']
    for line in scene_text.lines:
        assert line == {key: getattr(line, key) for key in ('text', 'regions', 'polygon', 'confidence')}
        assert 0.9 < line.confidence <= 1
        words = shapely.union_all([to_shape(scene_text.polygons[index]) for index in line.regions])
        assert words.intersection(to_shape(line.polygon)).area > 0.7 * words.union(to_shape(line.polygon)).area


def render_text(placements, font_size=26):
    """Return a synthetic page with each text of `placements` at its x, y."""
    page = Image.new('L', (640, 400), 245)
    for position, text in placements:
        ImageDraw.Draw(page).text(position, text, 20, ImageFont.truetype(SCENE_TEXT_FONT_PATH, font_size))
    return page


def test_reader_transcribes_table_by_row(reader):
    rows = [['Item', 'Qty', 'Change'], ['Rent', '1', '-3,815.00'], ['Fuel', '0', '+2,310.40'], ['Tax', '7', '-96.18']]
    placements = [((40 + 190 * x, 40 + 50 * y), cell) for y, row in enumerate(rows) for x, cell in enumerate(row)]
    scene_text = reader(render_text(placements))
    assert scene_text.text == '\n'.join(map(' '.join, rows))
    for ((left, top), _), polygon in zip(placements, scene_text.polygons, strict=True):
        assert to_shape(polygon).contains(shapely.Point(left + 7, top + 20))


def test_refine_row_direction_corrects_skew_across_wide_table():
    direction = np.exp(1j * np.radians(1.5))
    corners = np.array([0, 60, 60 + 20j, 20j])
    boxes = [to_points((corners + 400 * x + 30j * y) * direction) for x in range(3) for y in range(4)]
    fragments = [Fragment(box, 1, find_candidate_ribbons(box)) for box in boxes]
    assert refine_row_direction(fragments, 1) == pytest.approx(direction)


def test_reader_keeps_tokens_whole(reader):
    lines = ['I sent a note to anna.berg@example.net', 'Ref 4482-ZX-19-7730215', '每人限购20件商品']
    placements = [((30, 40 + 45 * index), line) for index, line in enumerate(lines)]
    assert reader(render_text(placements)).text.splitlines() == lines


@pytest.mark.parametrize(
    ('columns', 'step'),
    [(['HOTEL', '829146'], 200), (['関係者以外立入禁止', '駐車場は右側です'], -60)],
    ids=['latin', 'japanese'],
)
def test_reader_transcribes_columns_of_upright_characters(reader, columns, step):
    placements = [
        ((250 + step * x, 30 + 30 * y), character) for x, text in enumerate(columns) for y, character in enumerate(text)
    ]
    assert reader(render_text(placements)).text.splitlines() == columns


def test_reader_keeps_short_words_on_sign_in_photo(reader):
    lines = ['I am a fan of it', 'Rent a car']
    photo = cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 8), np.uint8), (800, 640))
    page = render_text([((30, 20 + 60 * index), line) for index, line in enumerate(lines)], 36)
    photo[200:370, 150:600] = np.array(page)[:170, :450]
    assert reader(photo).text.splitlines() == lines


def test_reader_transcribes_vertical_long_vowel_marks(reader):
    text = 'コーヒーとカレー'
    page = render_text([((250, 30 + 30 * y), character) for y, character in enumerate(text) if character != 'ー'])
    for y in (1, 3, 7):
        ImageDraw.Draw(page).line([(263, 39 + 30 * y), (263, 60 + 30 * y)], 20, 2)
    assert reader(page).text == text


def test_complete_fragments_removes_only_detections_that_span_rows():
    def build_fragment(x, y, width, height):
        box = UNIT_SQUARE * (width, height) + (x, y)
        return Fragment(box, 0.9, find_candidate_ribbons(box))

    words = [build_fragment(10, 24 * row, 80, 20) for row in range(15)]
    digit_stack, vertical_word = build_fragment(94, 0, 14, 68), build_fragment(200, 0, 20, 90)
    large_digit, large_word = build_fragment(150, 200, 20, 40), build_fragment(174, 200, 100, 40)
    expected = [*words, vertical_word, large_digit, large_word]
    actual = complete_fragments(np.full((400, 300), 255, np.uint8), [digit_stack, *expected], 1)
    assert [fragment.polygon.tolist() for fragment in actual] == [fragment.polygon.tolist() for fragment in expected]


def test_is_document_image_rejects_dense_text_on_cluttered_background():
    boxes = [UNIT_SQUARE * (60, 10) + (70 * x, 20 * y) for x in range(5) for y in range(12)]
    fragments = [Fragment(box, 1, find_candidate_ribbons(box)) for box in boxes]
    assert is_document_image(np.full((300, 400), 230, np.uint8), fragments, 1)
    assert not is_document_image(np.random.randint(0, 256, (300, 400), np.uint8), fragments, 1)


@pytest.mark.one_stack
def test_reader_transcribes_reported_pages_exactly(reader, real_data):
    paths = sorted((real_data / 'reports').glob('*/input.jpg'))
    expected = [path.with_name('expected.txt').read_text('utf-8').split('result:')[1].strip() for path in paths]
    assert len(paths) >= 8
    assert [outcome.result.text for outcome in reader.stream(paths)] == expected


def test_reader_builds_torch_backend_for_gpu(reader, monkeypatch):
    calls = []

    def build_backend(*arguments):
        calls.append(arguments)
        return reader.detector.backend

    monkeypatch.setattr('nask.apis.backend.TorchDetectionBackend', build_backend)
    for device in ('cpu', 'cuda:1'):
        SceneReader(reader=reader.recognizer, device=device)
    assert calls == [(None, None, 'cuda:1')]


def test_reader_recognizes_single_inverted_word(reader, badge):
    image = cv2.imread(str(badge))
    left, top, width, height = cv2.boundingRect(np.float32(reader(image).polygons[2]).reshape(-1, 2))
    word_slice = np.s_[top - 4 : top + height + 4, left - 4 : left + width + 4]
    image[word_slice] = image[word_slice][::-1, ::-1].copy()
    assert sorted(reader(image).texts) == sorted(BADGE_TEXT.split())


def test_stream_matches_single_calls(reader, badge):
    *results, error = (outcome.result for outcome in reader.stream([badge.parent, 'missing.png']))
    assert results == [reader(path) for path in sorted(badge.parent.iterdir())]
    assert isinstance(error, InputError)


def test_reader_returns_no_lines_for_blank_image(reader):
    for size in ((1, 1), (300, 400), (3, 5000)):
        assert reader(np.full(size, 255, np.uint8)).to_json()['lines'] == []


class RandomLineRecognizer:
    crop_height, workers, batch_size = 16, 1, 4

    def read_lines(self, crops):
        return [
            LineTranscription(
                np.random.choice(list('aB1.=本'), count).tolist(),
                np.random.uniform(0.8, 1, count),
                np.sort(np.random.rand(count)),
                np.random.rand(max(count - 1, 0)),
            )
            for count in np.random.randint(0, 6, len(crops))
        ]


@pytest.mark.parametrize('noise_level', [1, 255], ids=['document', 'photo'])
def test_recognize_scene_text_returns_consistent_result_for_random_regions(noise_level):
    for region_count in (0, 1, 2, 5, 30):
        image = np.random.randint(0, noise_level, (200, 300, 3), np.uint8)
        angles = np.random.uniform(0, noise_level, region_count)
        boxes = [cv2.boxPoints((np.random.uniform(0, 200, 2), np.random.uniform(1, 60, 2), angle)) for angle in angles]
        output = DetectionOutput(Detections(300, 200, boxes, [0.9] * region_count), np.empty((0, 4)))
        scene_text = recognize_scene_text(RandomLineRecognizer(), image, output, min_confidence=0)
        assert [index for line in scene_text.lines for index in line.regions] == list(range(len(scene_text.texts)))
        for polygon in scene_text.polygons + [line.polygon for line in scene_text.lines]:
            assert shapely.box(0, 0, 300, 200).contains(shapely.Polygon(np.reshape(polygon, (-1, 2))))


class LongWordRecognizer:
    crop_height, workers = 32, 1

    def read(self, crops):
        return [RecognitionResult('word', 0.99 if crop.shape[1] > 4 * len(crop) else 0.4) for crop in crops]


class ConstantRecognizer(LongWordRecognizer):
    def __init__(self, text):
        self.text = text

    def read(self, crops):
        return [(self.text, 0.99) for _ in crops]  # a custom recognizer may return plain pairs


def test_reader_splits_region_at_space(badge):
    unsplit, split = (SceneReader(reader=ConstantRecognizer(text))(badge) for text in ('W I D E', 'a longer'))
    assert unsplit.texts == ['WIDE'] * 6
    assert sorted(split.texts) == ['a'] * 6 + ['longer'] * 6
    for region in map(to_shape, unsplit.polygons):
        area_ratios = {
            text: to_shape(polygon).area / region.area
            for text, polygon in zip(split.texts, split.polygons, strict=True)
            if region.contains(to_shape(polygon).representative_point())
        }
        assert area_ratios == pytest.approx({'a': 1 / 8, 'longer': 6 / 8}, abs=0.05)


def test_reader_discards_words_below_min_confidence(badge):
    assert 0 < len(SceneReader(reader=LongWordRecognizer())(badge).texts) < 6
    assert len(SceneReader(reader=LongWordRecognizer(), min_confidence=0.3)(badge).texts) == 6
    with pytest.raises(ModelError, match=r'min_confidence must be in \[0, 1\]'):
        SceneReader(min_confidence=80)


def test_reader_reaches_end_to_end_hmean_on_total_text(reader, real_data):
    root = real_data / 'totaltext'
    images = json.loads((root / 'textdet_val.json').read_bytes())['data_list'][::3]
    pairs = []
    for image, (*_, scene_text) in zip(
        images, reader.stream([root / image['img_path'] for image in images]), strict=True
    ):
        polygons, ignored, texts = (
            [instance[key] for instance in image['instances']] for key in ('polygon', 'ignore', 'text')
        )
        pairs.append((Regions(polygons, ignored, texts=texts), Regions(scene_text.polygons, texts=scene_text.texts)))
    assert aggregate_metrics(count_spotting_matches(pairs))['hmean'] > 0.64
