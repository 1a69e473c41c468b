# A short training run on crops of Total-Text, and its test, for any detector.
# MMOCR's own bases define `train_pipeline` and `test_pipeline`, so a file inherited together with them may not.
_base_ = 'runtime.py'

labels = dict(type='LoadOCRAnnotations', with_polygon=True)
augment = [
    dict(type='LoadCachedImage'),
    labels,
    dict(type='RandomTextCrop', size=320, short_side=(380, 900)),
    dict(type='RandomPhotometric'),
]
pack = dict(type='PackTextDetInputs', meta_keys=('img_path', 'ori_shape', 'img_shape'))
tested = [
    dict(type='LoadImage'),
    dict(type='ResizeShortSide', short_side=640),
    labels,
    dict(pack, meta_keys=(*pack['meta_keys'], 'scale_factor')),
]

data_root = 'data/totaltext'
# Without a textdet_val.json, which MMOCR's preparer does not write, a tenth of the training images is held out.
photos = dict(type='AutoSplitDataset', data_root=data_root)
train_dataloader = dict(
    _base_.workers,
    batch_size=8,
    drop_last=True,
    sampler=dict(type='RegionWeightedSampler', power=0.6),
    dataset=dict(photos, ann_file='textdet_train.json', pipeline=[*augment, pack]),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(photos, ann_file='textdet_val.json', test_mode=True, pipeline=tested),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader['dataset'], ann_file='textdet_test.json'))
test_evaluator = [*_base_.test_evaluator, dict(type='DetEvalMetric')]  # the metric of Total-Text's papers

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=70, val_interval=10)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='ConvMuon', lr=3e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.4))),
)
param_scheduler = [
    dict(type='WarmUpLR', by_epoch=False, max_steps=100),
    dict(type='PolyLR', power=1, convert_to_iter_based=True),
]
