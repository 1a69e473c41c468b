_base_ = 'spn_resnet50_polygon.py'

train_dataloader = dict(dataset=dict(regions='box'))
