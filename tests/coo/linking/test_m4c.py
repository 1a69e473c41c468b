"""M4C-COO's features, tokenizer and transformer."""

import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from mmengine import Config
from mmengine.runner import Runner
from mmocr.registry import MODELS

from comics import M4C_CONFIG, build_small_linker_config, make_box
from coo.linking.m4c import FastTextFeature, PoolAppearance
from coo.linking.m4c.phoc import compute_phoc_indices, compute_phoc_size
from coo.linking.m4c.tokenizer import DELIMITER, END, PAD, LinkTokenizer
from coo.linking.m4c.transformer import MultimodalTransformer
from nask_core.comics.charset import Charset
from nask_core.comics.linking.region_batch import RegionBatch
from nask_core.structures.page import Page, UnsupportedPageError
from nask_core.zoo import resolve_config_and_weights

PAPER_CONFIG = M4C_CONFIG.with_name('m4c_768_12k_coo.py')
PAGE = Page(tuple(make_box(50 * index, 0, 20, 20) for index in range(4)), ('ド', 'ン', 'ガ', 'ン'), (200, 100))
REGIONS = RegionBatch([PAGE], Charset())


@pytest.fixture
def fasttext():
    return pytest.importorskip('gensim.models.fasttext', reason='gensim has no build for Python 3.14')


def test_fasttext_feature_without_gensim_raises_install_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, 'gensim.models', None)
    with pytest.raises(ImportError, match=r'pip install gensim.*fasttext=None'):
        FastTextFeature(4, Charset())


@pytest.mark.usefixtures('fasttext')
def test_paper_config_has_paper_dimensions():
    model = MODELS.build(Config.fromfile(str(PAPER_CONFIG)).model)
    phoc, fasttext, appearance = (feature.projection for feature in model.features.values())
    assert (phoc.num_embeddings, fasttext.in_features, appearance.in_features) == (2648, 300, 1024)
    assert (model.classifier.weight.shape, len(model.transformer.layers), model.max_steps) == ((5, 768), 4, 12)


def test_phoc_sets_expected_bits():
    def compute_block_offsets(text):
        return [divmod(bit, 182) for bit in compute_phoc_indices(text, Charset(), {'!.': 7}, 50)]

    # Each bin of level 2 covers half of a single character.
    assert compute_block_offsets('!') == compute_block_offsets('漢!') == [(0, 0), (1, 0)]
    unigram_bits = [(0, 0), (1, 1), (2, 0), (4, 1), (5, 0), (6, 0), (7, 1), (8, 1)]
    assert compute_block_offsets('!.') == [*unigram_bits, (14, 7), (14, 57)]
    # Each bin of level 5 has a separate block.
    assert compute_block_offsets('.?~★☆')[-5:] == [(9 + index, 1 + index) for index in range(5)]
    assert compute_phoc_size(182, 50) == 2648


@pytest.mark.parametrize(
    ('token_ids', 'expected'),
    [
        ([5, 6, DELIMITER, 8, 7], [(0, 1), (3, 2)]),
        ([], []),
        ([DELIMITER], []),
        ([5], [(0,)]),
        ([DELIMITER, 5, 6], [(-5, 0, 1)]),
        ([5, 6, DELIMITER], [(0, 1, -5)]),
        ([5, 6, DELIMITER, DELIMITER, 7, PAD], [(0, 1), (-5, 2, -1)]),
    ],
)
def test_tokenizer_decodes_malformed_output_like_authors(token_ids, expected):
    assert LinkTokenizer(0).decode(token_ids, REGIONS) == expected


def test_tokenizer_encodes_by_index_unless_it_has_a_vocabulary():
    assert LinkTokenizer(0).encode([[0, 1], [2, 3]], REGIONS) == [5, 6, DELIMITER, 7, 8, END]
    tokenizer = LinkTokenizer(1)
    tokenizer.fit(REGIONS)
    targets = {tuple(tokenizer.encode([[0, 1]], REGIONS)) for _ in range(50)}
    assert targets == {(6, token_id, END) for token_id in (5, 7, 9)}


def test_transformer_attends_only_to_same_page_regions_and_earlier_slots():
    transformer = MultimodalTransformer(8, 2, 2, 16, 0)
    sequences = [np.array([0, 1, 3, 4]), np.array([2, 5])]
    jacobian = torch.autograd.functional.jacobian(lambda tokens: transformer(tokens, sequences, 3), torch.randn(6, 8))
    dependencies = [row.nonzero()[:, 0].tolist() for row in jacobian.abs().sum((1, 3))]
    assert dependencies == [[0, 1], [0, 1], [2], [0, 1, 3], [0, 1, 3, 4], [2, 5]]


def test_fasttext_feature_loads_model_file(tmp_path, fasttext):
    model = fasttext.FastText([list(PAGE.texts)], vector_size=6, min_count=1, bucket=50, workers=1)
    fasttext.save_facebook_model(model, str(tmp_path / 'custom.bin'))
    feature = FastTextFeature(4, Charset(), model_file=str(tmp_path / 'custom.bin'))
    feature.fit(REGIONS)
    expected = feature.projection(torch.tensor(model.wv.get_vector('ガ', norm=True)))
    assert torch.allclose(feature(REGIONS, [PAGE])[2], expected, atol=1e-5)


@pytest.mark.parametrize('from_detector', [False, True])
def test_pool_appearance_samples_region_box(tmp_path, from_detector):
    image = np.full((320, 480), 255, np.uint8)
    for origin in ((32, 64), (288, 224)):
        cv2.putText(image, 'WHAM', origin, cv2.FONT_HERSHEY_SIMPLEX, 1, 0, 3)
    cv2.imwrite(str(tmp_path / 'page.png'), image)
    boxes = make_box(32, 38, 100, 30), make_box(288, 198, 100, 30), make_box(32, 198, 100, 30)
    page = Page(boxes, ('', '', ''), img_path=str(tmp_path / 'page.png'))
    transform = (
        PoolAppearance(4, *map(str, resolve_config_and_weights(None, None)), short_side=640)
        if from_detector
        else PoolAppearance(8)
    )
    word, same_word, blank = transform({'page': page})['page'].appearance
    assert len(word) == (16 * 48 if from_detector else 64)
    assert np.linalg.norm(word - same_word) < np.linalg.norm(word - blank) / 2
    with pytest.raises(UnsupportedPageError, match="need the page's image"):
        transform({'page': replace(page, img_path=None)})


def test_m4c_learns_from_appearance_alone(comics, tmp_path):
    config = build_small_linker_config(M4C_CONFIG, comics, tmp_path, 60)
    config.model.update(box=False)
    config.model.features = {'appearance': {'type': 'AppearanceFeature', 'size': 144}}
    for loader in (config.train_dataloader, config.val_dataloader, config.test_dataloader):
        loader.dataset.pipeline = [{'type': 'PoolAppearance', 'size': 12, 'remember': True}, {'type': 'PackLinkInputs'}]
    runner = Runner.from_cfg(config)
    runner.train()
    assert runner.test()['link/hmean'] > 0.7
