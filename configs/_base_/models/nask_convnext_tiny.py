# nask-fast's design, widened, on the first three stages of ConvNeXt-Tiny. The neck adds the fourth level.
_base_ = 'nask_mobilenetv4_wide.py'

model = dict(
    backbone=dict(
        _delete_=True,
        type='TimmFeatures',
        model_name='convnext_tiny.in12k_ft_in1k',
        out_indices=(0, 1, 2),
        drop_path_rate=0.15,
    ),
    neck=dict(channels=[64, 128, 192, 192]),
    roi_extractor=dict(channels=64, output_size=(8, 48)),
    fox_head=dict(channels=96),
)
