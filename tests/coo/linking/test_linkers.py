"""Properties of every linker, after training on split English words with mmengine's runner."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.runner import Runner

from cli import list_output_files, run_mim, run_mmocr_tool
from comics import (
    LINKER_CONFIGS,
    M4C_CONFIG,
    PAIRS_CONFIG,
    build_small_linker_config,
    make_box,
    sample_random_page,
    shuffle_regions,
)
from coo import LinkInferencer
from coo.datasets import COOLinkDataset
from coo.linking import DistanceLinker
from nask.apis.weights import publish_checkpoint, read_weights
from nask_core.structures.page import Page


@pytest.fixture(scope='module', params=[(PAIRS_CONFIG, 20), (M4C_CONFIG, 120)], ids=['pairs', 'm4c'])
def trained_runner(request, comics, tmp_path_factory):
    path, epochs = request.param
    runner = Runner.from_cfg(build_small_linker_config(path, comics, tmp_path_factory.mktemp('linker'), epochs))
    runner.train().eval()
    return runner


@pytest.fixture(scope='module')
def pages(comics):
    return COOLinkDataset(str(comics), 'test').pages


def assert_invariant_to_region_order(model, pages):
    rng = np.random.default_rng(0)
    shuffled_pages, orders = zip(*(shuffle_regions(page, rng) for page in pages), strict=True)
    with torch.no_grad():
        expected_results, shuffled_results = model(pages), model(shuffled_pages)
    assert sum(len(result.links) for result in expected_results) > 20
    for expected, actual, order in zip(expected_results, shuffled_results, orders, strict=True):
        restored = [tuple(order[index] if index >= 0 else index for index in link) for link in actual.links]
        assert sorted(restored) == sorted(expected.links)


def test_linker_learns_custom_charset(trained_runner):
    assert trained_runner.test()['link/hmean'] > 0.85


def test_trained_linker_ignores_region_order(trained_runner, pages):
    assert_invariant_to_region_order(trained_runner.model, pages)


def test_distance_linker_ignores_region_order(pages):
    model = DistanceLinker()
    model.fit(pages)
    assert_invariant_to_region_order(model, pages)


def test_pretrained_linker_ignores_region_order(linker):
    rng = np.random.default_rng(0)
    assert_invariant_to_region_order(linker.model, [sample_random_page(rng, count) for count in [*range(40)] * 3])


def test_prediction_is_independent_of_batch(trained_runner, pages):
    model = trained_runner.model
    with torch.no_grad():
        assert model.predict(pages[:20]) == [model.predict([page])[0] for page in pages[:20]]


def test_published_weights_include_fitted_statistics(trained_runner, pages, comics, tmp_path):
    trained_runner.cfg.dump(str(tmp_path / 'config.py'))
    publish_checkpoint(
        Path(trained_runner.work_dir, f'epoch_{trained_runner.epoch}.pth'), tmp_path / 'linker.safetensors'
    )
    output = LinkInferencer(tmp_path / 'config.py', tmp_path / 'linker.safetensors')(comics / 'annotations' / 'T.xml')
    with torch.no_grad():
        expected = [[list(link) for link in result.get_valid_links()] for result in trained_runner.model(pages)]
    assert [prediction['links'] for prediction in output['predictions']] == expected


@pytest.mark.parametrize(
    'page',
    [
        Page((), ()),
        Page((make_box(5, 5, 20, 20),), ('',), (100, 100)),
        Page((np.zeros((1, 2)),) * 2 + (make_box(5, 5, 0, 20),), ('?', '漢', 'A' * 5000), (100, 100), ((0, 1),)),
    ],
    ids=['empty', 'single region', 'zero area and unknown characters'],
)
def test_degenerate_page_gives_finite_gradients_for_all_parameters(trained_runner, page):
    model = trained_runner.model
    model.zero_grad()
    model.train()([page], mode='loss')['loss_link'].backward()
    assert all(
        parameter.grad is not None and parameter.grad.isfinite().all() for parameter in model.eval().parameters()
    )
    with torch.no_grad():
        assert len(model([page])) == 1


def test_linker_uses_last_of_a_thousand_regions(trained_runner):
    if trained_runner.cfg.model.get('features', {}).get('fasttext', True) is None:
        pytest.skip('without fastText, the small M4C-COO is at chance level among 1000 regions')
    page = sample_random_page(np.random.default_rng(0), 1000, ['WHAM', 'ZOOM'])
    page = replace(page, polygons=(*page.polygons, make_box(1500, 500, 54, 24), make_box(1590, 500, 54, 24)))
    page = replace(page, texts=(*page.texts, 'SUM', 'MER'))
    with torch.no_grad():
        losses = [
            trained_runner.model.loss([replace(page, links=(link,))])['loss_link']
            for link in ((1000, 1001), (1001, 1000))
        ]
    assert losses[0] < losses[1]


@pytest.mark.parametrize('path', LINKER_CONFIGS, ids=lambda path: path.stem)
def test_linker_config_trains_validates_and_tests(path, comics, tmp_path):
    config = build_small_linker_config(path, comics, tmp_path, 2)
    config.optim_wrapper.type = 'AmpOptimWrapper'
    runner = Runner.from_cfg(config)
    assert all(parameter.isfinite().all() for parameter in runner.train().parameters())
    assert runner.test().keys() >= {'link/hmean', 'authors/hmean'}


@pytest.mark.one_stack
def test_mmocr_tools_train_resume_and_visualize(comics, tmp_path):
    config, work_dir = tmp_path / 'small.py', tmp_path / 'run'
    build_small_linker_config(PAIRS_CONFIG, comics, work_dir).dump(str(config))
    run_mmocr_tool('train', config)
    run_mmocr_tool('train', config, '--resume', '--cfg-options', 'train_cfg.max_epochs=2')
    assert 'resumed epoch: 1' in max(work_dir.glob('*/*.log')).read_text()
    assert torch.equal(*(read_weights(work_dir / f'epoch_{epoch}.pth')['lexicon._extra_state'] for epoch in (1, 2)))
    options = '--show-dir', tmp_path / 'visualizations', '--cfg-options', 'test_dataloader.dataset.indices=3'
    output = run_mim('test', 'mmocr', config, '--checkpoint', work_dir / 'epoch_2.pth', *options)
    assert re.search(r'link/hmean: \d', output)
    assert len(list_output_files(tmp_path / 'visualizations')) == 3
