# Row 7: row 6, with 2D attention at a height of 64.
_base_ = 'row6_mask_half.py'

model = dict(preprocessor=dict(size=(64, 100)), encoder=dict(two_dimensional=True))
finish = [dict(type='StretchCrop', size=(64, 100)), _base_.finish[1]]
train_dataloader = dict(dataset=dict(dataset=dict(pipeline=[*_base_.prepare, *finish])))
tested = dict(dataset=dict(pipeline=[*_base_.load, dict(type='SARViews', transforms=finish)]))
val_dataloader = tested
test_dataloader = tested
