# Without deformable convolutions.
_base_ = ['../../_base_/rival.py', 'mmocr::textdet/dbnetpp/_base_dbnetpp_resnet50-dcnv2_fpnc.py']

model = dict(
    backbone=dict(dcn=None, stage_with_dcn=(False,) * 4, init_cfg=dict(checkpoint='timm://resnet50.a1_in1k')),
    det_head=dict(postprocessor=dict(text_repr_type='poly')),
)
