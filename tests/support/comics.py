"""Synthetic books in COO's format, with English words split in two, and reduced configs that train on them."""

import json
import random
import string
from dataclasses import replace
from importlib.util import find_spec

import cv2
import numpy as np

from config_files import iterate_nodes, read_config, reduce_backbone
from coo.datasets import COOLinkDataset
from coo.datasets.link_dataset import from_link_page
from nask_core.annotations.formats.coo_xml import Book, book_to_xml
from nask_core.structures.page import Page
from nask_core.zoo import get_config_directory

WIDTH, HEIGHT = 480, 320
WORDS = ['SUMMER', 'FRIENDS', 'BEST', 'CRASH', 'WHAM', 'THUD', 'ZOOM', 'SPLASH']
SPLITS = {'train': ['A', 'B', "C'est"], 'val': ['V'], 'test': ['T']}
SMALL_IMAGE_OVERRIDES = {
    'RandomTextCrop': {'size': 96, 'short_side': (200, 320), 'on_text_share': 1},
    'ResizeShortSide': {'short_side': 64},
    'SyntheticDetDataset': {'side': 128},
}
LINKER_CONFIGS = sorted(
    path for prefix in ('linker', 'm4c') for path in (get_config_directory() / 'coo').glob(f'{prefix}_*.py')
)
PAIRS_CONFIG, M4C_CONFIG = (
    get_config_directory() / 'coo' / name for name in ('linker_pairs_coo.py', 'm4c_narrow_coo.py')
)


def make_box(left, top, width, height):
    """Return the (4, 2) corners of an axis-aligned rectangle, clockwise from the top left."""
    return np.array([[0, 0], [width, 0], [width, height], [0, height]], dtype=np.float64) + np.array([left, top])


def sample_english_page(rng):
    """Return a page of up to three words, one in each row. On most pages the first word is split."""
    polygons, texts, links = [], [], []
    for word_index, (row, word) in enumerate(
        zip(rng.sample(range(6), 3), rng.sample(WORDS, rng.randint(0, 3)), strict=False)
    ):
        left, split_index = rng.randint(5, 200), rng.randint(2, len(word) - 1)
        fragments = [word[:split_index], word[split_index:]] if word_index == 0 and rng.random() < 0.8 else [word]
        links += [(0, 1)] * (len(fragments) - 1)
        for fragment in fragments:
            polygons.append(make_box(left, 10 + 50 * row, 18 * len(fragment), 24))
            texts.append(fragment)
            left += 18 * len(fragment) + rng.randint(20, 90)
    return Page(tuple(polygons), tuple(texts), (WIDTH, HEIGHT), tuple(links))


def write_book(path, pages):
    """Write `pages` to `path` as COO's XML."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sized_pages = [replace(page, size=(WIDTH, HEIGHT)) for page in pages]
    path.write_bytes(
        book_to_xml(
            Book(path.stem, tuple(from_link_page(page, page_index) for page_index, page in enumerate(sized_pages)))
        )
    )


def write_comics(root, pages_per_book=60):
    """Write the books of `SPLITS`, their images and a dictionary in COO's layout, and return `root`."""
    rng = random.Random(0)
    for split, titles in SPLITS.items():
        (root / f'books_{split}.txt').write_bytes(''.join(f'{title}\r\n' for title in titles).encode())
        for title in titles:
            pages = [sample_english_page(rng) for _ in range(pages_per_book)]
            write_book(root / 'annotations' / f'{title}.xml', pages)
            (root / 'images' / title).mkdir(parents=True)
            for index, page in enumerate(pages):
                image = np.full((HEIGHT, WIDTH), 255, np.uint8)
                for polygon, text in zip(page.polygons, page.texts, strict=True):
                    cv2.putText(
                        image, text, (polygon[3] - (0, 4)).astype(int).tolist(), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 0, 2
                    )
                cv2.imwrite(str(root / 'images' / title / f'{index:03d}.jpg'), image)
    (root / 'english.txt').write_text('\n'.join(string.ascii_uppercase))
    return root


def write_labeled_pages(directory, comics, count=4):
    """Write `count` pages of `comics` as MMOCR's JSON, and return its path. The Latin text is labeled as kana."""
    pages = [page for page in COOLinkDataset(str(comics), 'train', str(comics / 'images')).pages if page.links]
    data_list = [
        {
            'img_path': page.img_path,
            'instances': [{'polygon': polygon.ravel().tolist(), 'text': 'ドン'} for polygon in page.polygons],
            'links': page.links,
        }
        for page in pages[:count]
    ]
    (directory / 'labels.json').write_text(json.dumps({'data_list': data_list}))
    return directory / 'labels.json'


def build_smoke_config(path, data_root, work_dir, samples=4, steps=2):
    """Return the config at `path`, reduced to `samples` samples, small images and `steps` iterations or one epoch."""
    config = read_config(path)
    config.update(work_dir=str(work_dir), load_from=None)
    config.train_cfg.update({'max_iters': steps} if 'max_iters' in config.train_cfg else {'max_epochs': 1})
    config.default_hooks.checkpoint = None
    for loader in (config.train_dataloader, config.val_dataloader, config.test_dataloader):
        loader.update(batch_size=2, num_workers=0)
        dataset = loader.dataset.get('dataset', loader.dataset)
        dataset.update(data_root=str(data_root), indices=samples)
        if 'backgrounds' in dataset:
            dataset.update(backgrounds=[], fonts=[], dialogue_fonts=[])
            dataset.update({'real_pages': None} if 'real_pages' in dataset else {})
        for node in iterate_nodes(dataset):
            node.update(SMALL_IMAGE_OVERRIDES.get(node.get('type'), {}))
    return config


def reduce_trba_width(config):
    """Reduce the channel counts and depth of the TRBA model in `config`, in place."""
    config.model.preprocessor.update(channels=(4, 4), hidden=4)
    config.model.backbone.update(channels=64, blocks=(1, 1, 1, 1))
    config.model.encoder.update(in_channels=64, hidden=48)
    config.model.decoder.hidden = 48


def build_small_comic_config(path, comics, work_dir):
    """Return the pretrained comic model's config at `path`, with reduced data, sizes, backbone and schedule."""
    config, annotation_path = read_config(path), str(write_labeled_pages(work_dir, comics))
    config.update(work_dir=str(work_dir), load_from=None)
    config.train_cfg.update(max_epochs=1)
    config.default_hooks.checkpoint = None
    reduce_backbone(config)
    sampler = dict(config.train_dataloader.sampler, length=8)
    config.train_dataloader.update(num_workers=0, batch_size=4, sampler=sampler)
    real_dataset, synthetic_dataset = config.train_dataloader.dataset.datasets
    for dataset in (real_dataset, config.val_dataloader.dataset, config.test_dataloader.dataset):
        dataset.update(data_root=None, ann_file=annotation_path)
    for loader in (config.val_dataloader, config.test_dataloader):
        loader.dataset.indices = 2
    for component in (synthetic_dataset, *real_dataset.pipeline):
        if 'fonts' in component:
            component.update(
                data_root=str(comics),
                backgrounds=[],
                fonts=[],
                dialogue_fonts=[],
                traces=[],
                real_pages=annotation_path,
            )
        if component.type == 'PasteEffects':
            component.pages = annotation_path
    for node in iterate_nodes([config.train_dataloader, config.val_dataloader, config.test_dataloader]):
        node.update(SMALL_IMAGE_OVERRIDES.get(node.get('type'), {}))
    return config


def build_small_linker_config(path, root, work_dir, epochs=1):
    """Return the config at `path` with reduced data, charset, width and schedule. fastText requires gensim."""
    config = read_config(path)
    config.work_dir = str(work_dir)
    config.model.update(dict_file=str(root / 'english.txt'), width=48)
    if config.model.type == 'M4CLinker':
        config.model.update(layers=2, feed_forward=64)
        config.model.features.fasttext.update(size=16, buckets=500)
        if not find_spec('gensim'):
            config.model.features.fasttext = None
    else:
        config.model.members = 1
    length_key = 'max_epochs' if 'max_epochs' in config.train_cfg else 'max_iters'
    config.train_cfg.update({length_key: epochs, 'val_interval': epochs})
    config.default_hooks.checkpoint.interval = epochs
    config.param_scheduler[0] = dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=5)
    for loader in (config.train_dataloader, config.val_dataloader, config.test_dataloader):
        loader.batch_size = 32
        loader.dataset.update(data_root=str(root), images=str(root / 'images'))
        for step in loader.dataset.pipeline:
            if step.type == 'RandomTextErrors':
                step.dict_file = config.model.dict_file
    return config


def shuffle_regions(page, rng):
    """Return `page` with its regions permuted, and the original index of each region."""
    order = rng.permutation(len(page.texts)).tolist()
    return page.select_regions(order), order


def sample_random_page(rng, region_count, texts=('ド', 'ン', 'ドン', 'ッ', 'ザワ', 'あた', 'ふた', '', '漢字')):
    """Return a page of `region_count` random polygons, some degenerate, with texts sampled from `texts`."""
    polygons = [rng.uniform(0, 1000, 2) + rng.uniform(0, 120, (rng.integers(1, 9), 2)) for _ in range(region_count)]
    return Page(tuple(polygons), tuple(rng.choice(texts, region_count).tolist()), (1654, 1170))
