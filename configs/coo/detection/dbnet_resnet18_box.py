_base_ = 'dbnet_resnet18_polygon.py'

train_dataloader = dict(dataset=dict(regions='box'))
