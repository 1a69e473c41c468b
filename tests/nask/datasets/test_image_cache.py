"""Tests of the shared image cache and of the data loader's worker count."""

import multiprocessing
import pickle

import numpy as np
import pytest
from mmengine import Config

from nask.datasets.image_cache import ImageCache
from synthetic_data import FAST_CONFIG


def make_image(number):
    return np.full((10 + number, 7, 3), number, np.uint8)


@pytest.mark.skipif('fork' not in multiprocessing.get_all_start_methods(), reason='needs fork')
def test_image_cache_is_shared_between_forked_workers():
    cache = ImageCache(10**6)

    def store_images(numbers):
        for number in numbers:
            cache.store_image(f'{number}.png', make_image(number))

    workers = [
        multiprocessing.get_context('fork').Process(target=store_images, args=[range(start, 60, 2)])
        for start in (0, 1, 2)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert all(np.array_equal(cache.get_image(f'{number}.png'), make_image(number)) for number in range(60))
    assert not cache.get_image('0.png').flags.writeable
    assert cache.get_image('60.png') is None


def test_image_cache_works_after_pickling():
    cache = pickle.loads(pickle.dumps(ImageCache(1000)))
    cache.store_image('a', make_image(1))
    assert np.array_equal(cache.get_image('a'), make_image(1))


@pytest.mark.parametrize(
    ('core_count', 'rank_count', 'expected'), [(1, 1, 0), (2, 2, 0), (8, 1, 7), (32, 4, 7), (96, 1, 12)]
)
def test_config_derives_worker_count_from_core_count(core_count, rank_count, expected, monkeypatch):
    monkeypatch.setattr('os.sched_getaffinity', lambda process: range(core_count), raising=False)
    monkeypatch.setenv('LOCAL_WORLD_SIZE', str(rank_count))
    assert Config.fromfile(str(FAST_CONFIG)).train_dataloader.num_workers == expected
