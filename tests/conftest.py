import gc
import os
import random
from pathlib import Path

import numpy as np
import pytest
import torch

pytest.register_assert_rewrite('geoalign_checks')


@pytest.fixture(scope='module', autouse=True)
def freeze_live_objects():
    """Exempt the imported modules from garbage collection, which mmengine runs for every dataset that it builds."""
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # or extension modules report the frozen objects as leaks


@pytest.fixture(autouse=True)
def seed_random_generators():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


@pytest.fixture(scope='session')
def real_data():
    if not os.environ.get('NASK_TEST_DATA'):
        pytest.skip('needs real data, which may not be redistributed: set NASK_TEST_DATA (see docs/development.md)')
    return Path(os.environ['NASK_TEST_DATA']).resolve()


@pytest.fixture(scope='session')
def synthetic_dataset(tmp_path_factory):
    """A directory with a few synthetic images, and identical labels for the three splits."""
    from synthetic_data import write_dataset

    return write_dataset(tmp_path_factory.mktemp('synthetic'))


@pytest.fixture(scope='session')
def inferencer():
    from nask import NASKInferencer

    return NASKInferencer(device='cpu', dtype=torch.float32)


@pytest.fixture(scope='session')
def comics(tmp_path_factory):
    """Synthetic books in COO's layout, with images and the dictionary `english.txt`."""
    from comics import write_comics

    return write_comics(tmp_path_factory.mktemp('comics'))


@pytest.fixture(scope='session')
def coo_pages(real_data):
    """The real pages of each split."""
    from coo.datasets import COOLinkDataset

    return {split: COOLinkDataset(str(real_data / 'coo'), split).pages for split in ('train', 'val', 'test')}


@pytest.fixture(scope='session')
def linker():
    from coo import LinkInferencer

    return LinkInferencer()


@pytest.fixture(scope='session')
def comic_inferencer():
    from coo import COOInferencer

    return COOInferencer(device='cpu', dtype=torch.float32)


@pytest.fixture(scope='session')
def badge():
    """A synthetic photo with six words."""
    return Path(__file__).parents[1] / 'samples' / 'photos' / 'badge.jpg'


@pytest.fixture(scope='session')
def scenes(tmp_path_factory, badge):
    """Three splits of two images from `nask synth`, whose words the pretrained model detects."""
    from PIL import Image

    from nask_core.synth.dataset_writer import write_scenes
    from nask_core.synth.scene_text_renderer import SceneTextRenderer

    directory = tmp_path_factory.mktemp('scenes')
    Image.open(badge).resize((4, 4)).save(directory / 'blur.png')
    for split in ('train', 'val', 'test'):
        write_scenes(SceneTextRenderer(), [directory / 'blur.png'], directory, split, 2, jobs=1)
    return directory
