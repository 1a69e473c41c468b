# The same weights, tested at the size that MMOCR uses: within 1333 x 736.
_base_ = 'dbnet_resnet18_totaltext.py'

test_pipeline = [dict(type='LoadImage'), *_base_.test_pipeline[1:]]
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
