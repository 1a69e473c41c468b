# COO's pages for any detector. They need Manga109's images in data/coo/images.
_base_ = 'runtime.py'

custom_imports = dict(imports=['coo'])

pages = dict(type='COODetDataset', data_root='data/coo')
load = dict(type='LoadImage')
labels = dict(type='LoadOCRAnnotations', with_polygon=True, with_bbox=True, with_label=True)
pack = dict(type='PackTextDetInputs', meta_keys=('img_path', 'ori_shape', 'img_shape'))
test_pack = dict(pack, meta_keys=(*pack['meta_keys'], 'scale_factor'))
augment = [load, labels, dict(type='RandomTextCrop', size=640, short_side=(800, 1400)), dict(type='RandomPhotometric')]
tested = [load, dict(type='ResizeShortSide', short_side=1152), labels, test_pack]

train_dataloader = dict(
    _base_.workers,
    batch_size=8,
    sampler=dict(type='RegionWeightedSampler'),
    dataset=dict(pages, split='train', regions='polygon', pipeline=[*augment, pack]),
)
# Whatever the training labels, the ground truth is the polygons, and empty pages are evaluated.
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(pages, split='val', test_mode=True, pipeline=tested),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader['dataset'], split='test'))

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=90, val_interval=5)
param_scheduler = [dict(type='PolyLR', power=0.9, convert_to_iter_based=True)]
