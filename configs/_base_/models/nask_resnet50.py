# The paper's model. docs/benchmarks/nask-paper.md lists where it departs from the paper.
model = dict(
    type='NASK',
    data_preprocessor=dict(
        type='StackedPreprocessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    # Dilation replaces the last two down-samplings. These are torchvision's original weights: timm's newer
    # ones are about ten times as large, so Adam's small steps change them less.
    backbone=dict(type='TimmFeatures', model_name='resnet50.tv_in1k', out_indices=[-1], output_stride=8),
    neck=dict(type='GSCANeck', channels=[256], attention=dict(type='GSCA', groups=4)),
    tis_head=dict(
        type='TISHead',
        channels=128,
        module_loss=dict(type='TISModuleLoss'),
        # The kernel is trained too, so the same weights can be tested with source='kernel', which separates words.
        proposer=dict(type='RectangleProposer', source='text'),
    ),
    roi_sampler=dict(type='RibbonRoISampler', rois_per_image=16),
    roi_extractor=dict(
        type='GeoAlignExtractor',
        output_size=(8, 64),
        sampling_ratio=2,
        module_loss=dict(type='WarpModuleLoss'),
    ),
    fox_head=dict(
        type='FOXHead',
        upsample=4,
        module_loss=dict(type='FOXModuleLoss'),
        postprocessor=dict(type='FOXPostprocessor'),
    ),
)
