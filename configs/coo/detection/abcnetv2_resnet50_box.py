_base_ = 'abcnetv2_resnet50_polygon.py'

train_dataloader = dict(dataset=dict(regions='box'))
