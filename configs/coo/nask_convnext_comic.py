# nask-comic, the pretrained model.
_base_ = ['../_base_/runtime.py', '../_base_/models/nask_mobilenetv4.py', '../_base_/manga.py']

custom_imports = dict(imports=['coo'])
model = dict(
    backbone=dict(
        _delete_=True,
        type='TimmFeatures',
        model_name='convnext_atto.d2_in1k',
        out_indices=(-3, -2, -1),
        frozen=['stem'],
    ),
    # GSCA is omitted: it attends to the whole image, so a cropped panel would give different results than its page.
    neck=dict(channels=[64, 128, 128], attention=None, dilations=(2, 3)),
    # Thin, widely spaced characters give a low-scoring kernel and center line.
    tis_head=dict(proposer=dict(threshold=0.3)),
    roi_sampler=dict(rois_per_image=4),
    fox_head=dict(channels=48, postprocessor=dict(centre_line_threshold=0.35)),
    scale_head=dict(type='ScaleHead'),
)

labels = dict(type='LoadOCRAnnotations', with_polygon=True)
crop = dict(type='RandomTextCrop', size=352, min_aspect=1.41, max_stretch=1.35, any_angle_share=0.03, on_text_share=0.6)
finish = [dict(type='RandomInk'), dict(type='PackNASKInputs')]
real_pipeline = [
    _base_.load_cached,
    labels,
    # The extreme sizes train the scale head.
    dict(
        type='RandomChoice',
        transforms=[[dict(crop, short_side=(300, 880))], [dict(crop, short_side=(150, 2000))]],
        prob=[0.88, 0.12],
    ),
    dict(type='RandomFlip', prob=0.15),
    dict(type='PasteEffects', pages=_base_.sources['real_pages'], effects=0.6),
    dict(_base_.sources, type='DrawEffects', backgrounds=[], effects=1.2),
    *finish,
]
test_pipeline = [
    _base_.load,
    dict(type='ResizeShortSide', short_side=576, min_aspect=1.41),
    dict(type='ToGrey'),
    labels,
    dict(type='PackTextDetInputs', meta_keys=('img_path', 'ori_shape', 'img_shape', 'scale_factor')),
]

real = dict(_base_.labelled, type='ComicPageDataset', pipeline=real_pipeline)
drawn = dict(_base_.sources, type='SyntheticDetDataset', length=1000, side=352, scale=(0.4, 1), pipeline=finish)
train_dataloader = dict(
    _base_.workers,
    batch_size=8,
    drop_last=True,
    sampler=dict(type='MixtureSampler', shares=[0.62, 0.38], length=4000),
    dataset=dict(type='ConcatDataset', datasets=[real, drawn], verify_meta=False),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(_base_.held_out, type='ComicPageDataset', pipeline=test_pipeline),
)
test_dataloader = val_dataloader

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=15, val_interval=3)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='ConvMuon', lr=2e-3, weight_decay=0.05, bfloat16=True),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.4))),
)
param_scheduler = [
    dict(type='WarmUpLR', by_epoch=False, max_steps=50),
    dict(type='PolyLR', power=1, convert_to_iter_based=True),
]
