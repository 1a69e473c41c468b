from pathlib import PurePosixPath

import pytest

from nask_core.annotations.pairing import pair_by_name
from nask_core.errors import InputError


def pair_indices(first, second):
    pairing = pair_by_name(*([PurePosixPath(name) for name in names.split()] for names in (first, second)))
    return [pairing.pairs.get(index) for index in range(len(first.split()))]


@pytest.mark.parametrize(
    ('first', 'second', 'expected'),
    [
        ('gt/poly_gt_img61 gt/gt_img_2 gt/0001040', 'i/1040.jpg i/img_2.png i/img61.JPG', [2, 1, 0]),
        ('Test_GT/gt_img_1 training_gt/gt_img_1', 'ch4_training_images/img_1.jpg test_images/img_1.jpg', [1, 0]),
        ('train/1 train/2', 'test/1.jpg train/2.jpg', [None, 1]),
        ('t/ch1/001 t/ch2/001', 'ch2/001.jpg', [None, 0]),
        ('a.jpg a.png', 'a.png a.jpg', [1, 0]),
        ('cat1 dog2', 'cat1.jpg bird2.jpg', [0, None]),
    ],
)
def test_pair_by_name_matches_normalized_paths(first, second, expected):
    assert pair_indices(first, second) == expected


@pytest.mark.parametrize(
    ('first', 'second', 'expected'),
    [
        ('gt_img_1 gt_img_2', '2 1', [1, 0]),
        ('receipt_1', 'street_1.jpg', [None]),
        ('IMG_1_v2', 'IMG_2.jpg', [None]),
        ('IMG_1_v2', '2.jpg', [None]),
        ('gt_img_1 gt_img_2 gt_img_3', '1 8 9', [None] * 3),
    ],
)
def test_pair_by_number_requires_numeric_side_and_near_complete_match(first, second, expected):
    assert pair_indices(first, second) == expected


def test_pair_by_name_rejects_ambiguous_names():
    with pytest.raises(InputError, match=r'cannot pair .* ambiguous'):
        pair_indices('labels/1', 'a/1.jpg b/1.jpg')
