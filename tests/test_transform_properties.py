"""Every training transform that reads polygons accepts any valid polygon."""

import json

import cv2
import numpy as np
import pytest
import shapely
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope

import coo  # noqa: F401  (registers the transforms)
from nask.datasets import PackNASKInputs

IMAGE_SIZE = 160
# Each is a pipeline's steps, without its packing step.
DETECTION_PIPELINES = {
    'pack': [],
    'crop': [dict(type='RandomTextCrop', size=96, short_side=(80, 400), any_angle_share=0.5)],
    'rotate': [dict(type='RandomQuarterTurn', sideways_share=0.6)],
    'strips': [dict(type='StackTextStrips', size=96)],
    'words': [dict(type='DrawWords', share=1)],
    'resample': [dict(type='EvenPolygons')],
    'boxes': [dict(type='PolygonsToBoxes')],
}
CROP_TRANSFORMS = [dict(type='CropRegion'), dict(type='CanvasCrop'), dict(type='ReaderCrop', jitter=0.1)]


def sample_valid_polygon(rng):
    """Return a jagged band or a star, with 3 to 40 vertices, as a flat float32 array."""
    while True:
        count = rng.integers(3, 21)
        if rng.random() < 0.5:
            points = rng.uniform(5, 70, count) * np.exp(1j * np.sort(rng.uniform(0, 2 * np.pi, count)))
        else:
            top, bottom = np.sort(rng.uniform(-70, 70, (2, count))) + 1j * rng.normal(0, 5, (2, count))
            points = np.concatenate([top - 1j * rng.uniform(5, 25), bottom[::-1] + 1j * rng.uniform(5, 25)])
        points = points * np.exp(1j * rng.uniform(0, 2 * np.pi)) + IMAGE_SIZE / 2 * (1 + 1j)
        polygon = np.stack([points.real, points.imag], 1).astype(np.float32)
        if shapely.Polygon(polygon).is_valid:
            return polygon.ravel()


def build_sample(polygons, size=IMAGE_SIZE):
    return {
        'img': np.full((size, size, 3), 200, np.uint8),
        'img_path': '',
        'img_shape': (size, size),
        'short_side': size,
        'gt_polygons': polygons,
        'gt_ignored': np.zeros(len(polygons), bool),
    }


def build_pipeline(steps):
    with DefaultScope.overwrite_default_scope('mmocr'):
        return Compose(steps)


def assert_finite_targets(sample):
    assert np.isfinite(sample.gt_regions.ribbons).all()
    assert np.isfinite(sample.gt_maps.height).all()


def test_pack_accepts_polygon_whose_buffer_has_several_parts(real_data):
    report = json.loads((real_data / 'reports' / 'training_crash' / 'polygon.json').read_bytes())
    sample = PackNASKInputs()(build_sample([np.float32(report['polygon'])], 352))['data_samples']
    assert len(sample.gt_regions) == 1
    assert sample.gt_maps.text.sum() * 16 == pytest.approx(
        shapely.Polygon(np.reshape(report['polygon'], (-1, 2))).area, rel=0.1
    )


@pytest.mark.parametrize('name', DETECTION_PIPELINES)
def test_detection_transform_accepts_valid_polygons(name):
    rng, region_count = np.random.default_rng(0), 0
    pipeline = build_pipeline([*DETECTION_PIPELINES[name], dict(type='PackNASKInputs')])
    for _ in range(25):
        sample = pipeline(build_sample([sample_valid_polygon(rng) for _ in range(3)]))['data_samples']
        assert_finite_targets(sample)
        region_count += len(sample.gt_regions)
    assert region_count > 20


@pytest.mark.parametrize(('effects_per_page', 'is_pasted'), [(1, True), (20, False)], ids=['isolated', 'overlapping'])
def test_paste_effects_accepts_valid_polygons(effects_per_page, is_pasted, tmp_path):
    rng = np.random.default_rng(0)
    cv2.imwrite(str(tmp_path / 'page.png'), rng.choice(np.uint8([0, 255]), (IMAGE_SIZE, IMAGE_SIZE)))
    instances = [{'polygon': sample_valid_polygon(rng).tolist(), 'text': 'ドン', 'ignore': False} for _ in range(20)]
    page = {'img_path': 'page.png', 'height': IMAGE_SIZE, 'width': IMAGE_SIZE}
    starts = range(0, len(instances), effects_per_page)
    pages = [{**page, 'instances': instances[start : start + effects_per_page]} for start in starts]
    (tmp_path / 'labels.json').write_text(json.dumps({'metainfo': {}, 'data_list': pages}))
    paste = dict(type='PasteEffects', pages=str(tmp_path / 'labels.json'), effects=3)
    pipeline, region_count = build_pipeline([paste, dict(type='PackNASKInputs')]), 0
    for _ in range(20):
        sample = pipeline({**build_sample([sample_valid_polygon(rng)], 320), 'short_side': 120})['data_samples']
        assert_finite_targets(sample)
        region_count += len(sample.gt_regions)
    assert (region_count > 20) == is_pasted


@pytest.mark.parametrize('transform', CROP_TRANSFORMS, ids=lambda transform: transform['type'])
def test_crop_transform_accepts_valid_polygons(transform):
    rng, pipeline = np.random.default_rng(0), build_pipeline([transform])
    for _ in range(50):
        results = pipeline(build_sample([sample_valid_polygon(rng)]))
        crop = np.asarray(results['inputs'] if 'inputs' in results else results['img'])
        assert crop.size
        assert np.isfinite(crop).all()
