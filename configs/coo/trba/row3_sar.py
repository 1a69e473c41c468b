# Row 3: SAR decoding alone.
_base_ = 'row1_plain.py'

tested = dict(dataset=dict(pipeline=[*_base_.load, dict(type='SARViews', transforms=_base_.finish)]))
val_dataloader = tested
test_dataloader = tested
