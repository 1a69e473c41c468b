# Needs full mmcv.
_base_ = ['../../_base_/rival.py', 'mmocr::textdet/psenet/_base_psenet_resnet50_fpnf.py']

model = dict(
    backbone=dict(style='pytorch', norm_cfg=dict(type='BN'), init_cfg=dict(checkpoint='timm://resnet50.a1_in1k'))
)
