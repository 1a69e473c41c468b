import copy
import json
import weakref
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
import torch
from mmocr.apis import TextDetInferencer
from PIL import Image
from torch import nn

from detection_metrics import compute_hmean
from nask import NASKInferencer
from nask.apis.acceleration import fold_batch_norms
from nask.apis.preprocessing import LookupPreprocessor
from nask.apis.weights import publish_checkpoint, read_weights
from nask_core import Detector, zoo
from nask_core.errors import InputError, ModelError
from nask_core.io.planning import plan_sources
from shapes import compute_polygon_iou, compute_signed_area, make_curved_polygon

SAMPLES = Path(__file__).parents[3] / 'samples' / 'photos'
BADGE = SAMPLES / 'badge.jpg'


def detect_polygons(inferencer, image):
    return inferencer(image, progress_bar=False)['predictions'][0]['polygons']


def assert_same_words(first, second, min_iou):
    assert first
    assert compute_hmean((first, second), min_iou=min_iou) == 1


def test_pretrained_model_detects_curved_words(inferencer):
    (prediction,) = inferencer(str(BADGE))['predictions']
    assert prediction.keys() == {'width', 'height', 'polygons', 'scores'}
    assert (prediction['width'], prediction['height'], len(prediction['polygons'])) == (900, 640, 6)
    for polygon in prediction['polygons']:
        assert shapely.Polygon(np.reshape(polygon, (-1, 2))).is_valid
        assert compute_signed_area(polygon) > 0
        assert np.reshape(polygon, (-1, 2)).sum(1).argmin() == 0
    expected_polygon = make_curved_polygon((324, 134), 310, 54, 310 / 225, -0.595)
    assert max(compute_polygon_iou(polygon, expected_polygon) for polygon in prediction['polygons']) > 0.7


def test_inferencer_reaches_hmean_on_total_text(inferencer, real_data):
    root = real_data / 'totaltext'
    images = json.loads((root / 'textdet_val.json').read_bytes())['data_list'][::3]
    comparisons = []
    for image in images:
        ground_truth, ignored = ([instance[key] for instance in image['instances']] for key in ('polygon', 'ignore'))
        comparisons.append((ground_truth, detect_polygons(inferencer, root / image['img_path']), ignored))
    assert compute_hmean(*comparisons) > 0.78


@pytest.mark.parametrize('shape', [(1, 1), (3, 900, 3), (300, 200, 4)])
def test_inferencer_returns_no_polygons_for_blank_image(inferencer, shape):
    assert detect_polygons(inferencer, np.full(shape, 255, np.uint8)) == []


def test_prediction_is_independent_of_batch(inferencer):
    image = cv2.imread(str(BADGE))
    inputs = [image, SAMPLES / 'signs.jpg', image[:, 100:800], BADGE]
    for item, prediction in zip(inputs, inferencer(inputs, batch_size=3)['predictions'], strict=True):
        assert_same_words(detect_polygons(inferencer, item), prediction['polygons'], 0.98)


def test_inferencer_matches_text_det_inferencer(inferencer):
    config, weights = zoo.resolve_config_and_weights(None, None)
    assert isinstance(inferencer, TextDetInferencer)
    mmocr_inferencer = TextDetInferencer(str(config), str(weights), 'cpu')
    assert_same_words(detect_polygons(inferencer, BADGE), detect_polygons(mmocr_inferencer, str(BADGE)), 0.97)


def test_larger_short_side_detects_small_text(inferencer):
    page = np.full((1920, 1920, 3), 255, np.uint8)
    cv2.putText(page, 'Small print', (900, 900), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
    assert len(detect_polygons(inferencer, page)) < 2
    assert len(detect_polygons(NASKInferencer(device='cpu', short_side=1920), page)) == 2


def test_preprocess_and_forward_apply_short_side_and_min_score():
    inferencer = NASKInferencer(device='cpu', short_side=320, min_score=1)
    ((_, batch),) = inferencer.preprocess([str(BADGE)])
    assert batch['inputs'][0].shape == (3, 320, 448)
    assert inferencer.forward(batch)[0].pred_instances.polygons == []
    assert len(Detector(inferencer.backend)(BADGE).polygons) == 6  # the backend keeps its defaults


def test_pretrained_model_on_cpu_matches_detector_until_model_is_modified():
    inferencer = NASKInferencer(device='cpu', short_side=320)
    assert (inferencer.device.type, inferencer.dtype) == ('cpu', torch.float32)
    assert detect_polygons(inferencer, BADGE) == Detector(short_side=320)(BADGE).polygons != []
    (onnx_sample,) = inferencer(BADGE, return_datasamples=True)['predictions']

    inferencer.model.fox_head.postprocessor.score_threshold.fill_(1.5)
    (torch_sample,) = inferencer(BADGE, return_datasamples=True)['predictions']
    assert torch_sample.pred_instances.polygons == []
    for key in 'ori_shape', 'img_shape', 'scale_factor', 'img_path':
        assert onnx_sample.get(key) == torch_sample.get(key)

    replacement = copy.deepcopy(inferencer.model)
    replacement.fox_head.postprocessor.score_threshold.fill_(0.5)
    inferencer.model = replacement
    assert len(detect_polygons(inferencer, BADGE)) == len(onnx_sample.pred_instances.polygons)


def test_bfloat16_matches_float32(inferencer):
    bfloat16_inferencer = NASKInferencer(device='cpu', dtype=torch.bfloat16)
    assert_same_words(detect_polygons(inferencer, BADGE), detect_polygons(bfloat16_inferencer, BADGE), 0.9)


def test_failed_image_keeps_its_index_and_other_results_are_written(inferencer, tmp_path, caplog):
    inputs = [tmp_path / 'missing.jpg', BADGE]
    results = inferencer(inputs, batch_size=2, out_dir=tmp_path, save_pred=True, save_vis=True, return_vis=True)
    failed, succeeded = results['predictions']
    assert 'missing.jpg: No such file' in failed['error']
    assert failed['error'] in caplog.text
    assert json.loads((tmp_path / 'preds' / 'badge.jpg.json').read_text()) == succeeded
    assert [path.name for path in (tmp_path / 'vis').iterdir()] == ['badge.jpg']
    assert [visualization is None for visualization in results['visualization']] == [True, False]
    with pytest.raises(InputError, match=r'missing\.jpg'):
        inferencer(inputs[0])


def test_pretrained_model_has_no_batch_norms_after_folding(inferencer):
    assert not any(isinstance(module, nn.BatchNorm2d) for module in inferencer.model.modules())


def test_fold_batch_norms_returns_original_if_output_would_change():
    class NormBeforeConv(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)
            self.norm.running_mean += 5

        def forward(self, images):
            return (self.conv(self.norm(images)),)

    model = NormBeforeConv().eval()
    assert fold_batch_norms(model) is model


def test_publish_checkpoint_keeps_score_threshold(tmp_path):
    state_dict = read_weights(zoo.resolve_config_and_weights(None, None)[1])
    state_dict['fox_head.postprocessor.score_threshold'].fill_(1.5)
    torch.save({'state_dict': state_dict, 'meta': {'cfg': 'raise SystemExit'}}, tmp_path / 'run.pth')
    publish_checkpoint(tmp_path / 'run.pth', tmp_path / 'run.safetensors')
    for weights in ('run.pth', 'run.safetensors'):
        assert detect_polygons(NASKInferencer(weights=tmp_path / weights, device='cpu'), BADGE) == []


def test_explicit_threshold_overrides_stored_threshold(tmp_path):
    config = tmp_path / 'strict.py'
    override = 'model = dict(fox_head=dict(postprocessor=dict(score_threshold=1.0)))'
    config.write_text(f'_base_ = {str(zoo.resolve_config_and_weights(None, None)[0])!r}\n{override}')
    assert detect_polygons(NASKInferencer(config, 'nask://nask-fast', 'cpu'), BADGE) == []
    assert len(detect_polygons(NASKInferencer(config, 'nask://nask-fast', 'cpu', min_score=0.5), BADGE)) == 6
    assert detect_polygons(NASKInferencer(device='cpu', min_score=1), BADGE) == []


def test_unnamed_images_get_unique_result_files(inferencer, tmp_path):
    photo = cv2.imread(str(BADGE))
    for run, image in ((inferencer, photo), (inferencer, photo[:400]), (NASKInferencer(device='cpu'), photo[:300])):
        run(image, out_dir=tmp_path, save_pred=True)
    assert sorted(json.loads(path.read_bytes())['height'] for path in tmp_path.glob('preds/*')) == [300, 400, 640]


def test_bytes_and_generators_match_path_input(inferencer):
    expected = detect_polygons(inferencer, BADGE)
    predictions = inferencer(item for item in (BADGE.read_bytes(), Image.open(BADGE)))['predictions']
    predictions += [result.to_json() for *_, result in inferencer.stream([BADGE])]
    assert [prediction['polygons'] for prediction in predictions] == [expected] * 3


def test_inferencer_rejects_invalid_models(tmp_path):
    torch.save({'state_dict': {'other': torch.ones(1)}}, tmp_path / 'other.pth')
    (tmp_path / 'truncated.safetensors').write_bytes(b'truncated')
    (tmp_path / 'empty.py').touch()
    for arguments, message in [
        ({'model': 'nask-slow'}, r'nor a pretrained model \(nask-fast, nask-base, nask-comic\)'),
        ({'model': zoo.resolve_config_and_weights(None, None)[0]}, 'needs weights'),
        ({'model': tmp_path / 'empty.py', 'weights': tmp_path / 'other.pth'}, 'not a usable config'),
        ({'weights': tmp_path / 'missing.pth'}, 'no such weights file'),
        ({'weights': tmp_path / 'other.pth'}, 'does not fit'),
        ({'weights': tmp_path / 'truncated.safetensors'}, 'corrupt'),
        ({'short_side': 0}, 'at least 32'),
        ({'device': 'cuda:99'}, 'cuda:99 cannot be used'),
    ]:
        with pytest.raises(ModelError, match=message):
            NASKInferencer(**arguments)


@pytest.mark.parametrize('dtype', [torch.float32, torch.bfloat16])
@pytest.mark.parametrize('width', [64, 50])
def test_lookup_preprocessor_matches_mmocr_preprocessor(inferencer, dtype, width):
    reference, images = (
        inferencer.model.data_preprocessor.fallback,
        list(torch.randint(256, (2, 3, 32, width), dtype=torch.uint8)),
    )
    actual, expected = (
        preprocessor({'inputs': images, 'data_samples': None})['inputs']
        for preprocessor in (LookupPreprocessor(reference, dtype), reference)
    )
    assert torch.equal(actual.to(dtype), expected.to(dtype))


def test_stream_releases_images_of_directory(inferencer, tmp_path):
    for index in range(6):
        cv2.imwrite(str(tmp_path / f'{index}.png'), np.zeros((16, 16, 3), np.uint8))
    image_references = []
    for _, image, _ in inferencer.stream(plan_sources([tmp_path])):
        image_references.append(weakref.ref(image))
        assert sum(reference() is not None for reference in image_references) <= 2
    assert len(image_references) == 6


@pytest.mark.parametrize(('width', 'height', 'text_height'), [(2480, 3508, 50), (800, 20_000, 16)])
@pytest.mark.one_stack
def test_inferencer_detects_small_text_on_scan_and_strip(inferencer, width, height, text_height):
    page = np.full((height, width, 3), 255, np.uint8)
    scale = cv2.getFontScaleFromHeight(cv2.FONT_HERSHEY_SIMPLEX, text_height)
    cv2.putText(page, 'CHAPTER', (300, height - 300), cv2.FONT_HERSHEY_SIMPLEX, scale, (0, 0, 0), 2, cv2.LINE_AA)
    text_pixels = np.argwhere(page[..., 0] < 128)[:, ::-1]
    (polygon,) = detect_polygons(inferencer, page)
    assert np.abs(np.reshape(polygon, (-1, 2)).mean(0) - text_pixels.mean(0)).max() < 2 * text_height


def test_inferencer_loads_legacy_openmmlab_checkpoint(inferencer, tmp_path):
    state_dict = {
        **read_weights(zoo.resolve_config_and_weights(None, None)[1]),
        'data_preprocessor.mean': torch.zeros(3, 1, 1),
    }
    torch.save({'state_dict': state_dict, 'meta': {}}, tmp_path / 'zoo.pth', _use_new_zipfile_serialization=False)
    published = NASKInferencer(weights=tmp_path / 'zoo.pth', device='cpu', dtype=torch.float32)
    assert detect_polygons(published, BADGE) == detect_polygons(inferencer, BADGE)
