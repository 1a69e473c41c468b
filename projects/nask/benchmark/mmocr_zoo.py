"""Resolves the name of a detector in MMOCR's model zoo to its config and weights."""

import sys
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.request import urlopen

import torch
from mmengine.infer import BaseInferencer

from nask_core.errors import ModelError, summarize_error
from nask_core.io.atomic_write import translate_write_errors, write_atomically

DOWNLOAD_TIMEOUT_SECONDS = 30  # for each socket operation


class ZooDetector(NamedTuple):
    """A detector in MMOCR's model zoo."""

    config: Path
    weights_url: str


def find_zoo_detector(name: str) -> ZooDetector | None:
    """Return the detector with the name or alias `name` in any letter case, or None if MMOCR has none."""
    directory = Path(BaseInferencer._get_repo_or_mim_dir('mmocr'))
    for entry in BaseInferencer._get_models_from_metafile(str(directory)):
        aliases = entry.get('Alias', [])
        names = [entry['Name'], *([aliases] if isinstance(aliases, str) else aliases)]
        config = directory / entry['Config']
        if config.parents[1].name == 'textdet' and name.lower() in map(str.lower, names):
            if not config.is_file():  # MMOCR 1.0.1 misnames one config; the URL's directory has the actual name
                config = config.with_stem(PurePosixPath(entry['Weights']).parent.name)
            return ZooDetector(config, entry['Weights'])
    return None


def download_weights(url: str) -> Path:
    """Return the path of the checkpoint at `url` in torch's cache, which MMOCR shares, downloading it if absent.

    mmengine's own loader has no timeout, and returns the unpickled content without the path that the report needs.
    """
    path = Path(torch.hub.get_dir(), 'checkpoints', PurePosixPath(url).name)
    if path.is_file():
        return path
    if sys.stderr.isatty():
        print(f'Downloading {url}', file=sys.stderr)
    try:
        with urlopen(url, timeout=DOWNLOAD_TIMEOUT_SECONDS) as response:
            content = response.read()
    except (HTTPException, OSError) as error:
        raise ModelError(
            f'cannot download {url}: {summarize_error(error)}; '
            f"save that file in {path.parent}, or give a weights file after the model's name"
        ) from error
    with translate_write_errors(path):
        write_atomically(path, content)
    return path
