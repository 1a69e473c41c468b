# Needs full mmcv.
_base_ = ['../../_base_/rival.py', 'mmocr::textdet/panet/_base_panet_resnet18_fpem-ffm.py']

model = dict(
    backbone=dict(init_cfg=dict(checkpoint='timm://resnet18.a1_in1k')),
    det_head=dict(postprocessor=dict(text_repr_type='poly')),
)
