# A ResNet-50 with nask-fast's neck, losses and optimizer.
_base_ = ['../_base_/totaltext_crops.py', '../_base_/models/nask_mobilenetv4_wide.py']

model = dict(
    backbone=dict(model_name='resnet50.a1_in1k'),
    neck=dict(channels=[96, 160, 256, 256]),
    roi_sampler=dict(rois_per_image=12, max_per_image=16),
    roi_extractor=dict(channels=64),
    fox_head=dict(channels=96),
)

load, labels, crop, photometric = _base_.augment
train_pipeline = [
    load,
    labels,
    dict(crop, size=512, short_side=(400, 1150)),
    dict(type='RandomQuarterTurn', sideways_share=0.05),
    photometric,
    dict(type='PackNASKInputs'),
]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
test_pipeline = [_base_.tested[0], dict(type='ResizeShortSide', short_side=736), *_base_.tested[2:]]
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))

train_cfg = dict(max_epochs=16, val_interval=8)
optim_wrapper = dict(
    optimizer=dict(lr=2e-3, bfloat16=True), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.3)))
)
