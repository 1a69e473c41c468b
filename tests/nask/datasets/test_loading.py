"""Tests of `LoadImage`."""

import re

import numpy as np
import pytest
from mmengine import Config
from PIL import Image

from nask.datasets import LoadImage
from nask_core.io.inputs import list_sources
from nask_core.zoo import config_files

FOREGROUND = np.eye(8, dtype=np.uint8)


@pytest.mark.parametrize(
    'image',
    [
        Image.fromarray(np.dstack([0 * FOREGROUND] * 3 + [255 * FOREGROUND])),
        Image.fromarray(4095 - 4095 * FOREGROUND.astype(np.uint16)),
    ],
    ids=['transparent', '12 bits'],
)
def test_load_image_matches_inference_decoder(image, tmp_path):
    image.save(tmp_path / 'a.png')
    loaded = LoadImage()({'img_path': str(tmp_path / 'a.png')})['img']
    assert np.array_equal(loaded, list_sources(tmp_path / 'a.png', 0)[0].read())
    assert np.array_equal(loaded[..., 0], 255 - 255 * FOREGROUND)


def test_load_image_ignores_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new('RGB', (8, 4)).save(tmp_path / 'a.jpg', exif=exif)
    assert LoadImage()({'img_path': str(tmp_path / 'a.jpg')})['img_shape'] == (4, 8)


@pytest.mark.parametrize('name', config_files())
def test_config_loads_images_with_load_image(name):
    config = Config.fromfile(str(config_files()[name]))
    loaders = repr([config.get(f'{split}_dataloader') for split in ('train', 'val', 'test')])
    assert set(re.findall(r"'type': '(Load\w*Image\w*)'", loaders)) <= {'LoadImage', 'LoadCachedImage'}
    assert "'color_type': 'color'" not in loaders
