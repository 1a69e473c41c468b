# ABCNet v2 with the paper's sizes, schedule and thresholds.
# It starts from ImageNet, and not from CTW1500.
_base_ = ['../../_base_/coo_pages.py', '../../_base_/models/abcnetv2_resnet50.py']

crop = dict(type='RandomTextCrop', size=640, short_side=(640, 896))
resize = dict(type='ResizeShortSide', short_side=724)  # a spread is then 1,024 wide
scored = dict(dataset=dict(pipeline=[_base_.load, resize, _base_.labels, _base_.test_pack]))
train_dataloader = dict(dataset=dict(pipeline=[_base_.load, _base_.labels, crop, _base_.augment[-1], _base_.pack]))
val_dataloader = test_dataloader = scored

train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=100_000, val_interval=10_000)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=1e-4))
param_scheduler = [
    dict(type='WarmUpLR', by_epoch=False, max_steps=1000),
    dict(type='MultiStepLR', by_epoch=False, milestones=[80_000]),
]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=10_000))
log_processor = dict(by_epoch=False)
custom_hooks = [dict(type='ChannelsLastHook')]
