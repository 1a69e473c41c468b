# nask-fast's network: a deeper neck, and a second stage that scores polygon quality and selects among proposals.
_base_ = 'nask_mobilenetv4.py'

model = dict(
    neck=dict(channels=[48, 96, 128, 128], depths=[0, 1, 2], dilations=(1, 2)),
    tis_head=dict(
        module_loss=dict(crowd=16),
        proposer=dict(threshold=0.45, weak_threshold=0.2, strong_threshold=0.65),
    ),
    roi_sampler=dict(rois_per_image=8, proposal_share=0.7, max_per_image=12),
    roi_extractor=dict(output_size=(8, 40)),
    fox_head=dict(
        channels=48,
        dilations=(1, 2, 4, 1),
        check_loss=dict(type='CheckModuleLoss', weight=0.5),
        postprocessor=dict(centre_line_threshold=0.3),
    ),
)
