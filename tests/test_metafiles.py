"""Check the metafiles as `mim` reads them, and against the configs' READMEs and the docs."""

import re
from pathlib import Path

import pytest
import yaml

from nask_core import zoo

ROOT = Path(__file__).parents[1]
METAFILES = [ROOT / path for path in yaml.safe_load((ROOT / 'model-index.yml').read_bytes())['Import']]
# Model and its config, which a continuation row omits; dataset; metric; score and the section that it links to.
RESULT_ROW = re.compile(r'^\|(?: \[(.+)\]\((.+)\))? \| (.+) \| (.+) \| \[([\d.]+)\]\((.+)#(.+)\) \|$', re.MULTILINE)


def read_section(page, anchor):
    """Return the section of the Markdown file `page` whose heading has `anchor`."""
    for section in re.split(r'^#+ ', page.read_text(), flags=re.MULTILINE):
        if re.sub(r'[^\w -]', '', section.partition('\n')[0].lower()).replace(' ', '-') == anchor:
            return section
    pytest.fail(f'{page} has no section #{anchor}')


@pytest.mark.parametrize('metafile', METAFILES, ids=lambda path: path.parent.name)
def test_readme_agrees_with_metafile_and_docs(metafile):
    expected = {
        (model['Name'], ROOT / model['Config'], result['Dataset'], metric): f'{100 * value:.1f}'
        for model in yaml.safe_load(metafile.read_bytes())['Models']
        for result in model['Results']
        for metric, value in result['Metrics'].items()
    }
    actual = {}
    for name, config, dataset, metric, score, page, anchor in RESULT_ROW.findall(
        metafile.with_name('README.md').read_text()
    ):
        if name:
            model = name, metafile.parent / config
            assert model[1].is_file()
        actual[(*model, dataset, metric)] = score
        assert score in re.findall(r'\d+\.\d+', read_section(metafile.parent / page, anchor))
    assert actual == expected


def test_zoo_lists_exactly_the_bundled_weights():
    weights = {model.weights for model in zoo.list_pretrained_models().values()}
    assert weights == set(zoo.ONNX_DIRECTORY.glob('*.safetensors'))


def test_citation_file_has_titles_of_metafiles():
    references = yaml.safe_load((ROOT / 'CITATION.cff').read_bytes())['references']
    titles = [yaml.safe_load(metafile.read_bytes())['Collections'][0]['Paper'] for metafile in METAFILES]
    assert [reference['title'] for reference in references] == titles


@pytest.fixture
def mim(monkeypatch):
    """Return the `mim` module, made to read the resource directory even if the install is editable."""
    module = pytest.importorskip('mim', reason='needs the mim extra')
    monkeypatch.setitem(module.get_model_info.__globals__, 'get_installed_path', lambda _: zoo.RESOURCE_DIRECTORY)
    return module


def test_mim_search_shows_papers_and_results(mim):
    models = mim.get_model_info('nask', to_dict=True)
    assert models.keys() >= zoo.list_pretrained_models().keys()
    assert models['nask-fast']['paper'].startswith('All You Need is a Second Look')
    assert models['coo-linker']['paper'].startswith('COO: Comic Onomatopoeia Dataset')
    assert 0.8 < models['nask-fast']['total-text/hmean-iou'] < 1


def test_weights_field_says_where_weights_are():
    for metafile in METAFILES:
        for model in yaml.safe_load(metafile.read_bytes())['Models']:
            installed = 'nask://{0} is already installed; `nask config {0} --weights` prints its path'
            assert model['Weights'] in (installed.format(model['Name']), 'not released: train the config')


def test_mim_download_quotes_weights_field(mim, tmp_path):
    assert 'nask-fast' in zoo.list_pretrained_models()  # so its Weights are no HTTP URL, and nothing is requested
    with pytest.raises(TypeError) as error:  # mim raises a string while it handles the error from requests
        mim.download('nask', ['nask-fast'], str(tmp_path))
    assert '`nask config nask-fast --weights`' in str(error.value.__context__)
