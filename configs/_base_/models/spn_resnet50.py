# Mask TextSpotter v3's segmentation proposal network.
model = dict(
    type='SingleStageTextDetector',
    data_preprocessor=dict(
        type='StackedPreprocessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    backbone=dict(type='TimmFeatures', model_name='resnet50.a1_in1k', frozen=['stem']),
    neck=dict(type='FPNC', in_channels=[256, 512, 1024, 2048]),
    det_head=dict(
        type='SPNHead',
        in_channels=256,
        module_loss=dict(type='SPNModuleLoss'),
        postprocessor=dict(type='SPNPostprocessor'),
    ),
)
