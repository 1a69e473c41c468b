# A network half as costly as nask-fast, for short runs: the ablations, and the comparison with DBNet.
_base_ = ['../_base_/totaltext_crops.py', '../_base_/models/nask_mobilenetv4.py']

train_pipeline = [*_base_.augment, dict(type='PackNASKInputs')]
test_pipeline = _base_.tested
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
