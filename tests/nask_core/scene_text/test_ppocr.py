import math
from collections import Counter

import cv2
import numpy as np
import pytest

from nask_core import ModelError, SceneReader, zoo
from nask_core.scene_text.ppocr import PPOCRRecognizer, _find_default_model, _load_default_model, decode_ctc
from nask_core.scene_text.scripts import to_logical_order


def write_recognizer(path, metadata=None):
    """Write a recognizer of 32-pixel crops that predicts class 2 of 4 at each of its steps."""
    onnx = pytest.importorskip('onnx', reason='needs the onnx extra')
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13]>
        recognizer (float[1, 3, 32, width] x) => (float[1, 2, 4] y) {
            y = Constant <value = float[1, 2, 4] {0, 0, 1, 0, 0, 0, 1, 0}> ()
        }""")
    onnx.helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def test_decode_ctc_locates_characters_and_spaces():
    probabilities = np.eye(4)[[0, 1, 1, 0, 1, 3, 2, 0]] * 0.6 + 0.1
    transcription = decode_ctc(probabilities, ['', 'a', 'b', ' '], 1 / 8)
    assert transcription.characters == ['a', 'a', 'b']
    assert transcription.positions * 8 == pytest.approx([2, 4.5, 6.5])
    assert transcription.space_scores == pytest.approx([0.1, 1])
    assert transcription.score == pytest.approx(0.7)


def test_reader_accepts_onnx_recognizer_with_charset_in_metadata(tmp_path, badge):
    path = write_recognizer(tmp_path / 'cyrillic.onnx', {'character': 'Д\nЖ'})
    assert set(SceneReader(reader=str(path))(badge).texts) == {'Ж'}


def test_recognizer_reads_charset_beside_model(tmp_path):
    path = write_recognizer(tmp_path / 'model.onnx')
    with pytest.raises(ModelError, match=r'save its dictionary as .*model\.txt'):
        PPOCRRecognizer(path)
    path.with_suffix('.txt').write_bytes('Д\r\nЖ\r\n'.encode('utf-8-sig'))
    recognizer = PPOCRRecognizer(path)
    assert (recognizer.charset, recognizer.crop_height) == (['', 'Д', 'Ж', ' '], 32)
    path.with_suffix('.txt').write_text('a\n')
    with pytest.raises(ModelError, match='has 4 classes, but its dictionary has 1'):
        PPOCRRecognizer(path)


def test_reader_rejects_invalid_recognizer(tmp_path):
    (tmp_path / 'text.onnx').write_text('text')
    for reader, message in [
        (tmp_path / 'missing.onnx', 'No such file'),
        (tmp_path / 'text.onnx', 'is not a PP-OCR recognizer'),
        (zoo.resolve_onnx_path(None, zoo.DETECTION), 'is not a PP-OCR recognizer'),
        ('crnn', "got 'crnn'"),
    ]:
        with pytest.raises(ModelError, match=message):
            SceneReader(reader=reader)


def test_default_recognizer_has_int8_feed_forward_blocks_and_classifier():
    pytest.importorskip('rapidocr', reason='needs the read extra')
    onnx = pytest.importorskip('onnx', reason='needs the read extra')
    graph = onnx.load_from_string(_load_default_model(_find_default_model())).graph
    weight_counts = Counter()
    for tensor in graph.initializer:
        weight_counts[tensor.data_type] += math.prod(tensor.dims)
    assert weight_counts[onnx.TensorProto.INT8] > 0.8 * weight_counts.total()
    assert 'Erf' not in {node.op_type for node in graph.node}  # the GELU of a block that was left in float32


def test_default_recognizer_agrees_with_its_float32_file():
    pytest.importorskip('rapidocr', reason='needs the read extra')
    crop = cv2.putText(np.full((48, 280, 3), 255, np.uint8), 'Total -3,700.58', (6, 35), 0, 1, (0, 0, 0), 2)
    (actual,), (expected,) = (PPOCRRecognizer(model).read_lines([crop]) for model in (None, _find_default_model()))
    assert actual.characters == expected.characters == list('Total-3,700.58')
    assert 0 < np.abs(actual.scores - expected.scores).max() < 0.1


def test_to_logical_order_reverses_letters_but_not_digits():
    assert to_logical_order('12.5\u05d1\u05d0') == '\u05d0\u05d112.5'
    assert to_logical_order('abc12') == 'abc12'
