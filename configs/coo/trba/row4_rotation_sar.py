# Row 4: the rotation trick in training, and SAR decoding.
_base_ = 'row3_sar.py'

train_dataloader = dict(dataset=dict(pipeline=[*_base_.load, dict(type='RotateTallText'), *_base_.finish]))
