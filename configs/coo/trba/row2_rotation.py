# Row 2: the rotation trick in training. Testing has no label, so it uses the aspect ratio:
# in COO's training books, a height of 1.8 widths best separates the texts of three characters or more.
_base_ = 'row1_plain.py'

train_dataloader = dict(dataset=dict(pipeline=[*_base_.load, dict(type='RotateTallText'), *_base_.finish]))
tested = dict(
    dataset=dict(pipeline=[*_base_.load, dict(type='RotateTallText', min_length=0, min_aspect=1.8), *_base_.finish])
)
val_dataloader = tested
test_dataloader = tested
