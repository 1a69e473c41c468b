# nask-fast's network on one data set: the config to run its weights with, and to inherit for fine-tuning.
# nask_mobilenetv4_wide_scenes.py is the one that trained those weights.
_base_ = ['../_base_/totaltext_crops.py', '../_base_/models/nask_mobilenetv4_wide.py']

train_pipeline = [*_base_.augment, dict(type='PackNASKInputs')]
test_pipeline = _base_.tested
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
