_base_ = 'fcenet_resnet50_polygon.py'

train_dataloader = dict(dataset=dict(regions='box'))
