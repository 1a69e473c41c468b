"""The registered types keep the names that stored configs and checkpoints hold, and are documented."""

import inspect
import json
import re
import runpy
from pathlib import Path

import pytest
from mmengine import Config
from mmengine.registry import DefaultScope
from mmocr.registry import MODELS

from nask_core.zoo import config_files

ROOT = Path(__file__).parents[1]
RELEASED = json.loads((ROOT / 'tests' / 'support' / 'released_names.json').read_bytes())
GENERATOR = runpy.run_path(str(ROOT / 'docs' / 'generate_reference.py'))
TYPES = {
    name: cls
    for classes in GENERATOR['list_registered_types']().values()
    for name, cls in classes.items()
    if '.compat.' not in cls.__module__
}


def list_parameters(cls):
    """Return the named constructor parameters of `cls`, if the project defines its constructor."""
    if getattr(cls.__init__, '__module__', '').partition('.')[0] not in ('nask', 'nask_core', 'coo'):
        return []
    parameters = inspect.signature(cls).parameters.values()
    return [item.name for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)]


def list_state_keys(config_name):
    """Return the model's state-dict keys, with layer indices as `*` and timm's own modules left out."""
    model_config = Config.fromfile(str(config_files()[config_name])).model
    if 'fasttext' in model_config.get('features', {}):
        model_config.features.fasttext = None  # gensim does not build on every Python
    with DefaultScope.overwrite_default_scope('mmocr'):
        keys = MODELS.build(model_config).state_dict()
    return sorted({re.sub(r'\b\d+\b', '*', re.sub(r'^(backbone\.model)\..*', r'\1', key)) for key in keys})


def test_released_types_keep_their_names_and_arguments():
    missing = {
        name: lost
        for name, arguments in RELEASED['types'].items()
        if (lost := set(arguments.split()) - set(list_parameters(TYPES[name])))
    }
    assert not missing


def test_released_configs_keep_their_names():
    assert set(RELEASED['configs']) <= set(config_files())


@pytest.mark.parametrize('config_name', RELEASED['state_keys'])
def test_released_models_keep_their_state_keys(config_name):
    assert list_state_keys(config_name) == RELEASED['state_keys'][config_name]


def test_every_type_documents_its_arguments():
    undocumented = {
        name: missing
        for name, cls in TYPES.items()
        if (missing := set(list_parameters(cls)) - GENERATOR['parse_docstring'](cls)[1].keys())
    }
    assert not undocumented
    assert not [name for name, cls in TYPES.items() if not cls.__doc__]


@pytest.mark.one_stack
def test_reference_page_is_current():
    expected = GENERATOR['render_reference']()
    assert GENERATOR['REFERENCE_PATH'].read_text(encoding='utf-8') == expected, 'run: python docs/generate_reference.py'
