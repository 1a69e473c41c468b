# Needs full mmcv, and lanms-neo.
_base_ = ['../../_base_/rival.py', 'mmocr::textdet/drrg/_base_drrg_resnet50_fpn-unet.py']

model = dict(backbone=dict(style='pytorch', init_cfg=dict(checkpoint='timm://resnet50.a1_in1k')))
train_dataloader = dict(dataset=dict(pipeline=[*_base_.augment, dict(type='EvenPolygons'), _base_.pack]))
