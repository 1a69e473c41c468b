_base_ = 'nask_resnet50_polygon.py'

train_dataloader = dict(dataset=dict(regions='box'))
