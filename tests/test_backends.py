"""ONNX Runtime and torch give the same results."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from comics import make_box, sample_random_page
from coo.apis.backends import TorchRecognitionBackend
from coo.apis.export import export_model
from detection_metrics import compute_hmean
from nask import NASKInferencer
from nask.export.onnx_export import compute_sha256
from nask_cli import coo_command, nask_command
from nask_core import ComicReader, Detector, zoo
from nask_core.comics.linking.backend import OnnxLinkingBackend
from nask_core.comics.linking.problem import LinkProblem
from nask_core.comics.recognition.backend import OnnxRecognitionBackend
from nask_core.runtime.onnx_model import OnnxGraph, OnnxModel
from nask_core.structures.page import Page

PAGE = Path(__file__).parents[1] / 'samples' / 'comic' / 'page.png'


@pytest.mark.parametrize('name', zoo.list_pretrained_models())
def test_pretrained_onnx_file_matches_weights_hash(name):
    pretrained = zoo.list_pretrained_models()[name]
    assert OnnxModel(name, pretrained.task).settings['weights_sha256'] == compute_sha256(pretrained.weights), (
        f'Run: python tools/export_pretrained.py {name}'
    )


def test_pretrained_files_total_less_than_90_mb():
    assert sum(path.stat().st_size for path in zoo.ONNX_DIRECTORY.iterdir()) < 90e6


def test_shared_weights_give_same_outputs_as_embedded_weights(tmp_path):
    pytest.importorskip('onnx', reason='needs the onnx extra')
    from nask.export.weight_sharing import share_weights

    export = export_model('coo-linker', None)
    export.write(tmp_path / 'embedded.onnx')
    share_weights(export)
    export.write(tmp_path / 'shared.onnx')
    shutil.copy(export.weights, tmp_path)
    assert (tmp_path / 'shared.onnx').stat().st_size < (tmp_path / 'embedded.onnx').stat().st_size / 2

    backend = OnnxLinkingBackend(tmp_path / 'embedded.onnx')
    page = Page(tuple(make_box(40 * index, 20, 30, 40) for index in range(3)), ('ド', 'ン', 'ザワ'), (200, 300))
    inputs = LinkProblem([page], backend.charset, backend.neighbor_count).build_inputs(backend.lexicon)
    expected, actual = (OnnxGraph(tmp_path / name, 1)(**inputs)['scores'] for name in ('embedded.onnx', 'shared.onnx'))
    assert len(expected)
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize('name', ['nask-fast', 'nask-comic', pytest.param('nask-base', marks=pytest.mark.one_stack)])
def test_pretrained_detector_backends_agree(name, badge):
    image = cv2.imread(str(PAGE if name == 'nask-comic' else badge))
    onnx_detector, torch_detector = (
        Detector(name),
        Detector(NASKInferencer(name, device='cpu', dtype=torch.float32).backend),
    )
    min_iou, tolerance = {'int8': (0.85, 0.1), 'float32': (0.97, 0.01)}[onnx_detector.backend.precision]
    variants = image, image[:9, :9], np.hstack([image] * 2), cv2.resize(image, None, fx=1.7, fy=1.5)
    for variant in variants[:2] if name == 'nask-base' else variants:  # nask-base takes seconds per image
        actual, expected = onnx_detector(variant), torch_detector(variant)
        assert sorted(actual.scores) == pytest.approx(sorted(expected.scores), abs=tolerance)
        assert len(variant) == 9 or compute_hmean((actual.polygons, expected.polygons), min_iou=min_iou) == 1


@pytest.mark.parametrize('region_count', [1, 2, 7])
def test_pretrained_recognizer_backends_agree_for_each_canvas_shape(region_count):
    page = cv2.imread(str(PAGE))
    polygons = [np.reshape(polygon, (-1, 2)) for polygon in Detector('nask-comic')(page).polygons]
    polygons = [*polygons, make_box(70, 810, 300, 100), make_box(90, 100, 90, 300), make_box(9, 9, 0, 0)]
    polygons = polygons[-region_count:]
    backends = OnnxRecognitionBackend(), TorchRecognitionBackend(None, None, 'cpu', torch.float32)
    tolerance = 0.1 if OnnxModel(None, zoo.RECOGNITION).settings.get('precision') == 'int8' else 0.02
    for actual, expected in zip(*(backend.recognize_batch(page, polygons) for backend in backends), strict=True):
        assert (actual.score, actual.presence) == pytest.approx((expected.score, expected.presence), abs=tolerance)
        assert actual.text == expected.text or actual.score < 0.1  # for a blank region, the text is arbitrary


@pytest.mark.parametrize('region_counts', [[2], [0, 3, 1, 20], [300]])
def test_pretrained_linker_backends_agree(region_counts, linker):
    rng, backend = np.random.default_rng(0), OnnxLinkingBackend()
    pages = [sample_random_page(rng, region_count) for region_count in region_counts]
    inputs = LinkProblem(pages, backend.charset, backend.neighbor_count).build_inputs(backend.lexicon)
    with torch.no_grad():
        scores = linker.model.score_pairs(pages)[1].sigmoid().mean(0).numpy()
    assert backend.onnx_model.graph(**inputs)['scores'] == pytest.approx(scores, rel=0.02, abs=1e-5)


def test_commands_with_custom_exports_match_torch(comic_inferencer, tmp_path, monkeypatch):
    pytest.importorskip('onnx', reason='needs the onnx extra')
    monkeypatch.chdir(tmp_path)
    for name in ('nask-comic', 'coo-reader', 'coo-linker'):
        config, weights = map(str, zoo.list_pretrained_models()[name][:2])
        assert nask_command.main(['export', '--model', config, '--weights', weights]) == 0
    assert coo_command.main(['read', str(PAGE), '--detector', 'nask-comic.onnx', '--reader', 'coo-reader.onnx']) == 0
    assert coo_command.main(['link', 'results/preds', '--model', 'coo-linker.onnx']) == 0
    actual = json.loads(Path('results/preds/page.png.json').read_bytes())
    (expected,) = comic_inferencer(PAGE)['predictions']
    assert actual['words'] == expected['words']
    assert actual['rec_scores'] == pytest.approx(expected['rec_scores'], abs=0.01)
    assert sorted(ComicReader()(PAGE).texts) == sorted(expected['rec_texts'])


def test_linker_file_of_format_version_1_gives_same_words(tmp_path):
    onnx = pytest.importorskip('onnx', reason='needs the onnx extra')
    pretrained, graph = OnnxModel(None, zoo.LINKING), onnx.load(zoo.resolve_onnx_path(None, zoo.LINKING))
    uncompressed = {'nask': {**pretrained.settings, 'version': 1}, 'counts': pretrained.load_table('counts')}
    onnx.helper.set_model_props(graph, {name: json.dumps(table) for name, table in uncompressed.items()})
    onnx.save(graph, tmp_path / 'legacy.onnx')
    assert ComicReader(linker=tmp_path / 'legacy.onnx')(PAGE).words == ComicReader()(PAGE).words
