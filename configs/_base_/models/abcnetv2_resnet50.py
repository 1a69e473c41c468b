# ABCNet v2's detection branch.
model = dict(
    type='SingleStageTextDetector',
    data_preprocessor=dict(
        type='StackedPreprocessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    backbone=dict(type='TimmFeatures', model_name='resnet50.a1_in1k', out_indices=[-3, -2, -1], frozen=['stem']),
    neck=dict(type='BiFPN', in_channels=[512, 1024, 2048], channels=160),
    det_head=dict(
        type='BezierHead',
        in_channels=160,
        module_loss=dict(type='BezierModuleLoss'),
        postprocessor=dict(type='BezierPostprocessor'),
    ),
)
