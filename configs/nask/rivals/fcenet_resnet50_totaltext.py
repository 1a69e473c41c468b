_base_ = ['../../_base_/rival.py', 'mmocr::textdet/fcenet/_base_fcenet_resnet50_fpn.py']

model = dict(
    backbone=dict(init_cfg=dict(checkpoint='timm://resnet50.a1_in1k')),
    det_head=dict(postprocessor=dict(text_repr_type='poly')),
)
train_dataloader = dict(dataset=dict(pipeline=[*_base_.augment, dict(type='EvenPolygons'), _base_.pack]))
