_base_ = ['../../_base_/rival.py', 'mmocr::textdet/dbnet/_base_dbnet_resnet18_fpnc.py']

model = dict(
    backbone=dict(init_cfg=dict(checkpoint='timm://resnet18.a1_in1k')),
    # The last two were chosen on validation data; MMOCR has 0.3 and 1.5.
    det_head=dict(postprocessor=dict(text_repr_type='poly', epsilon_ratio=0.002, mask_thr=0.4, unclip_ratio=2)),
)
