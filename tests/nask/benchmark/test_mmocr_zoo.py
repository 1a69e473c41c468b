"""Tests for MMOCR's zoo names, with a fake in place of the download server."""

import io
from http.client import IncompleteRead
from urllib.error import URLError

import pytest

from nask.benchmark import mmocr_zoo
from nask_core.errors import ModelError

URL = 'https://example.invalid/dbnet/weights.pth'


@pytest.fixture(autouse=True)
def temporary_torch_home(tmp_path, monkeypatch):
    monkeypatch.setenv('TORCH_HOME', str(tmp_path))


@pytest.mark.parametrize(
    ('name', 'expected_stem'),
    [
        ('db_R18', 'dbnet_resnet18_fpnc_1200e_icdar2015'),
        ('DBNet', 'dbnet_resnet50-oclip_1200e_icdar2015'),
        ('fcenet_resnet50_fpn_1500e_totaltext', 'fcenet_resnet50_fpn_1500e_totaltext'),
        ('dbnet_resnet50_fpnc_1200e_icdar2015', 'dbnet_resnet50_1200e_icdar2015'),  # misnamed in MMOCR's metafile
    ],
)
def test_name_or_alias_resolves_to_existing_config(name, expected_stem):
    config = mmocr_zoo.find_zoo_detector(name).config
    assert (config.stem, config.is_file()) == (expected_stem, True)


def test_recognizer_name_is_not_a_detector():
    assert mmocr_zoo.find_zoo_detector('CRNN') is None


def test_weights_are_downloaded_once_into_torch_cache(tmp_path, monkeypatch):
    responses = [io.BytesIO(b'weights')]
    monkeypatch.setattr(mmocr_zoo, 'urlopen', lambda url, timeout: responses.pop())
    assert mmocr_zoo.download_weights(URL) == mmocr_zoo.download_weights(URL)
    assert (tmp_path / 'hub' / 'checkpoints' / 'weights.pth').read_bytes() == b'weights'


@pytest.mark.parametrize('error', [URLError('no route'), TimeoutError('timed out'), IncompleteRead(b'wei', 4)])
def test_failed_download_names_url_and_cache_directory(error, tmp_path, monkeypatch):
    def raise_error(url, timeout):
        raise error

    monkeypatch.setattr(mmocr_zoo, 'urlopen', raise_error)
    with pytest.raises(ModelError, match=f'cannot download {URL}: .*save that file in .*checkpoints'):
        mmocr_zoo.download_weights(URL)
    assert not list(tmp_path.iterdir())
