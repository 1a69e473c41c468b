# Row 8 as its authors test it: the ground truth decides which crops are rotated. Only for comparison with the paper.
_base_ = 'row8_2d_100.py'

views = dict(type='SARViews', transforms=_base_.finish)
tested = dict(dataset=dict(pipeline=[*_base_.load, dict(type='RotateTallText'), views]))
val_dataloader = tested
test_dataloader = tested
