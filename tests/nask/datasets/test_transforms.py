"""Tests of the pipeline transforms and of the synthetic page dataset."""

import cv2
import numpy as np
import pytest

from nask.datasets import (
    DrawnPageDataset,
    DrawWords,
    LoadCachedImage,
    PackNASKInputs,
    RandomDegradation,
    RandomPhotometric,
    RandomQuarterTurn,
    RandomTextCrop,
    ResizeShortSide,
    StackTextStrips,
)
from nask.datasets.transforms.annotations import get_valid_polygons, set_clipped_polygons
from nask_core.geometry.crops import crop_bounding_box
from nask_core.geometry.polygons import to_shape
from shapes import BOX, REPAIRABLE_POLYGONS, ZERO_AREA_POLYGONS, make_curved_polygon
from synthetic_data import build_training_batch


def make_sample(image, *polygons, ignored=False):
    polygons = [np.array(polygon, dtype=np.float32).ravel() for polygon in polygons]
    return {'img': image, 'img_path': '', 'gt_polygons': polygons, 'gt_ignored': np.full(len(polygons), ignored)}


def build_axis_aligned_crop(size, short_side):
    return RandomTextCrop(size, (short_side, short_side), max_stretch=1, angle_spread=0, any_angle_share=0)


@pytest.mark.parametrize('short_side', [60, 150, 500])
def test_random_crop_keeps_polygons_aligned_with_pixels(short_side):
    image = np.zeros((301, 403, 3), dtype=np.uint8)
    image[140:170, 180:230] = 255
    image = cv2.GaussianBlur(image, (0, 0), 2)  # a sharp edge would alias
    for _ in range(10):
        crop = RandomTextCrop(320, (short_side, short_side), any_angle_share=0.5, on_text_share=1)
        result = crop(make_sample(image, [180, 140, 230, 140, 230, 170, 180, 170]))
        white = result['img'][..., 0] * (np.ptp(result['img'], axis=2) == 0)  # the border is not gray
        moments, shape = cv2.moments(white), to_shape(result['gt_polygons'][0])
        center = np.array([moments['m10'], moments['m01']]) / moments['m00'] + 0.5
        assert center == pytest.approx(shape.centroid.coords[0], abs=0.2)
        assert moments['m00'] / 255 == pytest.approx(shape.area, rel=0.1)


def test_random_crop_clips_word_ignores_sliver_and_drops_outside_word():
    words = (
        make_curved_polygon((64, 60), 300, 20, 0, 0),
        make_curved_polygon((64, -7), 80, 20, 0, 0),
        make_curved_polygon((64, 300), 80, 20, 0, 0),
    )
    results = {**make_sample(np.zeros((100, 100, 3), np.uint8), *words), 'gt_texts': ['clipped', 'sliver', 'outside']}
    result = build_axis_aligned_crop(100, 100)(results)
    assert result['gt_texts'][0] == 'clipped'
    assert to_shape(result['gt_polygons'][0]).area == pytest.approx(100 * 20)
    assert 'outside' not in result['gt_texts']
    set_clipped_polygons(results := {**make_sample(None, *words), 'img_shape': (100, 100)}, list(words))
    assert results['gt_ignored'].tolist() == [False, True]


def test_pipeline_gives_finite_targets_for_invalid_polygons():
    crop, image = RandomTextCrop(64, (60, 400), any_angle_share=0.5), np.zeros((128, 128, 3), np.uint8)
    region_count = 0
    for _ in range(60):
        results = make_sample(image, *REPAIRABLE_POLYGONS.values(), *ZERO_AREA_POLYGONS.values())
        sample = PackNASKInputs()(RandomPhotometric()(crop(results)))['data_samples']
        assert np.isfinite(sample.gt_regions.ribbons).all()
        assert np.isfinite(sample.gt_maps.height).all()
        region_count += len(sample.gt_regions)
    assert region_count > 100


def test_pack_inputs_rasterizes_box():
    maps = build_training_batch([BOX])['data_samples'][0].gt_maps
    # OpenCV's fill includes the pixels that an edge passes through.
    assert float(maps.text.sum()) * 16 == pytest.approx(80 * 24, rel=0.06)
    assert float(maps.kernel.sum()) * 16 == pytest.approx(68 * 0.45 * 24, rel=0.15)
    assert np.unique(maps.height[maps.kernel > 0]).tolist() == [24]
    assert maps.valid_mask.all()
    assert not maps.gap.any()


def test_pack_inputs_marks_gap_between_adjacent_words():
    words = [make_curved_polygon((30, 60), 50, 20, 0, 0), make_curved_polygon((90, 60), 50, 20, 0, 0)]
    gap = build_training_batch(words)['data_samples'][0].gt_maps.gap
    assert gap[0, 15, 15]
    assert not gap[0, :, :12].any()


def test_pack_inputs_masks_ignored_regions():
    results = {**make_sample(np.zeros((128, 128, 3), np.uint8), BOX, ignored=True), 'img_shape': (128, 128)}
    sample = PackNASKInputs()(results)['data_samples']
    assert not len(sample.gt_regions)
    assert not sample.gt_maps.valid_mask[0, 8:13, 5:25].any()
    assert sample.gt_maps.valid_mask[0, 20:].all()


def test_pack_inputs_keeps_all_of_100_regions():
    words = [make_curved_polygon((x, y), 10, 6, 0, 0) for x in range(8, 128, 12) for y in range(8, 128, 12)]
    assert build_training_batch(words)['data_samples'][0].gt_regions.ribbons.shape == (100, 2, 2, 16, 2)


@pytest.mark.parametrize(
    ('size', 'expected'),
    [((480, 640), (640, 864)), ((3508, 2480), (896, 640)), ((20000, 800), (16000, 640)), ((1, 1), (32, 32))],
)
def test_resize_scales_by_short_side(size, expected):
    result = ResizeShortSide(640)({'img': np.zeros((*size, 3), np.uint8)})
    assert result['img'].shape[:2] == result['img_shape'] == expected
    assert result['scale_factor'] == (expected[1] / size[1], expected[0] / size[0])


@pytest.mark.parametrize('size', [(1, 400_000), (40_000, 300)])
def test_resize_limits_pixel_count_of_long_image(size):
    assert ResizeShortSide(640, max_pixels=10**6)({'img': np.zeros(size, np.uint8)})['img'].size < 1.2e6


def test_cached_loader_stops_caching_at_capacity(tmp_path):
    loader = LoadCachedImage(megabytes=1)
    paths = [tmp_path / f'{number}.png' for number in range(2)]
    for path in paths:
        cv2.imwrite(str(path), np.full((500, 500, 3), 7, np.uint8))
        loader({'img_path': str(path)})
        path.unlink()
    assert (loader({'img_path': str(paths[0])})['img'] == 7).all()
    with pytest.raises(FileNotFoundError):
        loader({'img_path': str(paths[1])})


def make_white_box_sample():
    image = np.zeros((200, 300, 3), dtype=np.uint8)
    image[80:110, 100:190] = 255
    return make_sample(image, [100, 80, 190, 80, 190, 110, 100, 110])


def compute_white_fraction(results):
    mask = np.zeros(results['img'].shape[:2], np.uint8)
    for polygon in results['gt_polygons']:
        cv2.fillPoly(mask, [(polygon.reshape(-1, 2) - 0.5).round().astype(np.int32)], 1)
    return (results['img'][mask > 0].min(1) > 100).mean()


def test_quarter_turn_rotates_polygons_with_image():
    results = [RandomQuarterTurn(0.5, 0.25)(make_white_box_sample()) for _ in range(20)]
    assert len({result['img'].tobytes() for result in results}) == 4
    assert min(map(compute_white_fraction, results)) > 0.9


def test_stacked_strips_keep_polygons_aligned_with_pixels():
    stack = StackTextStrips(256, strips=(3, 3), min_height=30)
    for _ in range(10):
        result = stack(make_white_box_sample())
        assert (result['img'].shape, len(result['gt_polygons'])) == ((256, 256, 3), 3)
        assert compute_white_fraction(result) > 0.85


def test_draw_words_annotates_new_words_without_overlap():
    transform, added_count = DrawWords(share=1), 0
    for _ in range(10):
        original, *synthetic = (result := transform({**make_white_box_sample(), 'img_shape': (200, 300)}))[
            'gt_polygons'
        ]
        assert (result['img'][82:108, 102:188] == 255).all()
        assert not any(to_shape(original).intersects(to_shape(polygon)) for polygon in synthetic)
        added_count += len(synthetic)
    assert added_count >= 10


def test_synthetic_page_has_contrast_in_each_region():
    pages = list(DrawnPageDataset(side=200, length=10, test_mode=True))
    boxes = [(page['img'], polygon) for page in pages for polygon in get_valid_polygons(page)]
    contrasts = [np.ptp(crop_bounding_box(image, polygon)[0], axis=(0, 1)).max() for image, polygon in boxes]
    assert len(contrasts) > 100
    assert np.quantile(contrasts, 0.05) > 20


def test_each_degradation_changes_pixels_and_keeps_shape_and_dtype():
    image = cv2.resize(np.random.randint(0, 255, (8, 8, 3), np.uint8), (64, 64))
    for probabilities in np.eye(4):
        degraded = RandomDegradation(*probabilities)({'img': image.copy()})['img']
        assert (degraded.shape, degraded.dtype, (degraded != image).any()) == (image.shape, np.uint8, True)
