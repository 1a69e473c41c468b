# Training on a mixture of Total-Text, ICDAR 2015 and synthetic text, with nask-fast's schedule.
_base_ = 'runtime.py'

side = 320
# The font directories that exist. Without them, synthetic text uses matplotlib's fonts, unlike in nask-fast's run.
fonts = list(filter(__import__('os').path.isdir, ['data/fonts/print', 'data/fonts/signs']))
labels = dict(type='LoadOCRAnnotations', with_polygon=True)
crop = dict(type='RandomTextCrop', size=side, any_angle_share=0.06)
rotation = dict(type='RandomQuarterTurn', sideways_share=0.12)
photometric = [dict(type='RandomPhotometric'), dict(type='RandomDegradation')]


def build_photo_pipeline(default_range, extreme_range):
    crops = [
        dict(crop, short_side=default_range),
        dict(crop, short_side=extreme_range),
        dict(type='StackTextStrips', size=side),
    ]
    return [
        dict(type='LoadCachedImage'),
        labels,
        dict(type='RandomChoice', transforms=[[transform] for transform in crops], prob=[0.63, 0.12, 0.25]),
        dict(type='DrawWords', share=0.25, fonts=fonts),
        rotation,
        *photometric,
        dict(type='PackNASKInputs'),
    ]


def build_test_pipeline(short_side):
    pack = dict(type='PackTextDetInputs', meta_keys=('img_path', 'ori_shape', 'img_shape', 'scale_factor'))
    return [dict(type='LoadImage'), dict(type='ResizeShortSide', short_side=short_side), labels, pack]


totaltext = dict(type='AutoSplitDataset', data_root='data/totaltext', ann_file='textdet_train.json')
icdar2015 = dict(type='PolygonDataset', data_root='data/icdar2015', ann_file='textdet_train.json')
pages = dict(
    type='DrawnPageDataset',
    side=side,
    fonts=[directory for directory in fonts if directory.endswith('print')],
    pipeline=[
        rotation,
        dict(type='RandomApply', transforms=photometric, prob=0.5),
        dict(type='PackNASKInputs', min_height=2.5),
    ],
)
train_dataloader = dict(
    _base_.workers,
    batch_size=8,
    drop_last=True,
    sampler=dict(type='MixtureSampler', shares=[0.65, 0.29, 0.06], length=8000, power=0.6),
    dataset=dict(
        type='ConcatDataset',
        datasets=[
            dict(totaltext, pipeline=build_photo_pipeline((380, 960), (200, 1600))),
            dict(icdar2015, holdout='without', pipeline=build_photo_pipeline((560, 1200), (360, 1800))),
            pages,
        ],
        verify_meta=False,
    ),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(totaltext, ann_file='textdet_val.json', test_mode=True, pipeline=build_test_pipeline(640)),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader['dataset'], ann_file='textdet_test.json'))
test_evaluator = [*_base_.test_evaluator, dict(type='DetEvalMetric')]
del build_photo_pipeline, build_test_pipeline

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=16, val_interval=4)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='ConvMuon', lr=3e-3, weight_decay=0.05, bfloat16=True),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.35))),
)
param_scheduler = [
    dict(type='WarmUpLR', by_epoch=False, max_steps=100),
    dict(type='PolyLR', power=1, convert_to_iter_based=True),
]
