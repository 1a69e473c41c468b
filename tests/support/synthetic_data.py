"""A tiny synthetic dataset in MMOCR format, and smoke-test configs that train on it in seconds."""

import json

import cv2
import numpy as np

from config_files import iterate_nodes, read_config
from nask_core.zoo import get_config_directory, resolve_config_and_weights
from shapes import make_curved_polygon

IMAGE_SIZE = 128
NASK_CONFIGS = sorted(path for path in (get_config_directory() / 'nask').glob('*.py') if 'warmup' not in path.stem)
FAST_CONFIG, _ = resolve_config_and_weights('nask-fast', None)
PAPER_CONFIG = FAST_CONFIG.with_name('nask_resnet50_10e_totaltext.py')
SMOKE_OVERRIDES = {
    'RandomTextCrop': {'size': 64, 'short_side': (80, 128)},
    'StackTextStrips': {'size': 64},
    'DrawWords': {'fonts': []},
    'DrawnPageDataset': {'side': 64, 'fonts': []},
    'MixtureSampler': {'length': 12},
    'ResizeShortSide': {'short_side': 64},
}
WORD_LAYOUTS = [
    [((64, 26), 90, 20, 1.2, 0), ((60, 92), 70, 22, 0, 0.2)],
    [((26, 64), 90, 20, 0, 1.57), ((88, 60), 80, 18, -1.0, 1.3)],
    [((36, 30), 48, 20, 0, 0), ((94, 30), 48, 20, 0, 0), ((64, 100), 90, 22, -1.4, 0)],
    [((64, 64), 110, 26, 0.5, -0.7)],
]


def write_dataset(directory):
    """Write an image per `WORD_LAYOUTS` entry to `directory`, with identical labels for each split, and return it."""
    rng = np.random.default_rng(0)
    images = []
    for image_index, layout in enumerate(WORD_LAYOUTS):
        image = cv2.resize(rng.integers(140, 255, (4, 4, 3), dtype=np.uint8), (IMAGE_SIZE, IMAGE_SIZE))
        rings = [make_curved_polygon(*word) for word in layout]
        for word in layout:
            top, bottom = np.split(make_curved_polygon(*word, point_count=word[1] // 7), 2)
            zigzag = np.where(np.arange(len(top))[:, None] % 2, top, bottom[::-1])
            cv2.polylines(image, [zigzag.round().astype(np.int32)], False, (20, 20, 20), 2)
        cv2.imwrite(str(directory / f'{image_index}.png'), image)
        instances = [{'polygon': ring.ravel().tolist(), 'ignore': False, 'text': 'WWW'} for ring in rings]
        images.append(
            {'img_path': f'{image_index}.png', 'height': IMAGE_SIZE, 'width': IMAGE_SIZE, 'instances': instances}
        )
    for split in ('train', 'val', 'test'):
        (directory / f'textdet_{split}.json').write_text(json.dumps({'metainfo': {}, 'data_list': images}))
    return directory


def build_smoke_config(path, data_root, work_dir, epochs=1):
    """Return the config at `path`, reduced to `epochs` epochs of small images from `data_root`, with no downloads."""
    config = read_config(path)
    config.work_dir = str(work_dir)
    if 'tis_head' in config.model:
        config.model.backbone.pretrained = False
        config.model.roi_sampler.rois_per_image = 3
        config.model.tis_head.proposer.max_proposals = 20
    else:
        config.model.backbone.init_cfg = None
    config.train_cfg.update(max_epochs=epochs, val_interval=1)
    config.default_hooks.checkpoint.interval = 1
    for loader in (config.train_dataloader, config.val_dataloader, config.test_dataloader):
        loader.update(batch_size=2, num_workers=0)
        for node in iterate_nodes(loader):
            node.update(SMOKE_OVERRIDES.get(node.get('type'), {}))
            node.update({'data_root': str(data_root)} if 'data_root' in node else {})
    return config


def build_training_batch(*images):
    """Return one training batch. Each of `images` is a list of polygons, which annotate a noise image."""
    from nask.datasets import PackNASKInputs

    samples = [
        PackNASKInputs()(
            {
                'img': np.random.randint(0, 255, (IMAGE_SIZE, IMAGE_SIZE, 3), dtype=np.uint8),
                'img_path': 'noise.png',
                'img_shape': (IMAGE_SIZE, IMAGE_SIZE),
                'gt_polygons': [np.array(polygon, dtype=np.float32).ravel() for polygon in polygons],
                'gt_ignored': np.zeros(len(polygons), dtype=bool),
            }
        )
        for polygons in images
    ]
    return {key: [sample[key] for sample in samples] for key in ('inputs', 'data_samples')}
