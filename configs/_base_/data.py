# textdet_train.json and textdet_test.json, as MMOCR prepares them.
# A tenth of the training images is held out for validation.
# Labels are in a file's raw pixels, so its EXIF rotation is not applied here.
train_pipeline = [
    dict(type='LoadImage'),
    dict(type='LoadOCRAnnotations', with_polygon=True),
    dict(type='RandomTextCrop', size=512, short_side=(448, 1024)),
    dict(type='RandomPhotometric'),
    dict(type='PackNASKInputs'),
]
test_pipeline = [
    dict(type='LoadImage'),
    dict(type='ResizeShortSide', short_side=736),
    dict(type='LoadOCRAnnotations', with_polygon=True),
    dict(type='PackTextDetInputs', meta_keys=('img_path', 'ori_shape', 'img_shape', 'scale_factor')),
]

train_dataloader = dict(
    batch_size=4,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(type='PolygonDataset', ann_file='textdet_train.json', holdout='without', pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='PolygonDataset', ann_file='textdet_train.json', holdout='only', test_mode=True, pipeline=test_pipeline
    ),
)
test_dataloader = dict(
    batch_size=1,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(type='PolygonDataset', ann_file='textdet_test.json', test_mode=True, pipeline=test_pipeline),
)
