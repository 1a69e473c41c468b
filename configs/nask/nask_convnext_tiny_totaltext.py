# nask-base's network on one dataset: the config to run its weights with, and to inherit for fine-tuning.
# Its schedule is sized for one GPU, and has not been run to its end. nask_convnext_tiny_scenes.py trained the weights.
_base_ = ['../_base_/totaltext_crops.py', '../_base_/models/nask_convnext_tiny.py']

load, labels, crop, photometric = _base_.augment
crop = dict(crop, size=480, short_side=(440, 1100), angle_spread=12)
train_pipeline = [load, labels, crop, photometric, dict(type='PackNASKInputs')]
train_dataloader = dict(batch_size=24, dataset=dict(pipeline=train_pipeline))
test_pipeline = _base_.tested

optim_wrapper = dict(
    optimizer=dict(lr=2e-3, bfloat16=True), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.15)))
)
