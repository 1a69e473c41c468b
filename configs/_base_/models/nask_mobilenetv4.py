model = dict(
    type='NASK',
    data_preprocessor=dict(
        type='StackedPreprocessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    backbone=dict(
        type='TimmFeatures',
        model_name='mobilenetv4_conv_small.e2400_r224_in1k',
        frozen=['stem'],
        removed=['widening'],
    ),
    neck=dict(
        type='GSCANeck',
        channels=[32, 64, 96, 128],
        attention=dict(type='GSCA', groups=4),
    ),
    tis_head=dict(
        type='TISHead',
        module_loss=dict(
            type='TISModuleLoss', text_weight=0.5, height_weight=0.5, dice_weight=1, size_balance=1, gap_weight=4
        ),
        proposer=dict(type='RectangleProposer', threshold=0.4),
    ),
    roi_sampler=dict(type='RibbonRoISampler', rois_per_image=6),
    roi_extractor=dict(
        type='GeoAlignExtractor',
        output_size=(8, 32),
        sampling_ratio=1,
        channels=48,
        end_to_end=False,
        module_loss=dict(type='WarpModuleLoss', weight=1.5),
    ),
    fox_head=dict(
        type='FOXHead',
        channels=32,
        upsample=1,
        module_loss=dict(type='FOXModuleLoss', theta_weight=0.25, phi_weight=0.5, smooth_below=0.1),
        postprocessor=dict(type='FOXPostprocessor', num_points=10),
    ),
)
