# Row 5: row 4, with Hard RoI masking on every training crop.
_base_ = 'row4_rotation_sar.py'

prepare = [*_base_.load, dict(type='HardRoIMask'), dict(type='RotateTallText')]
crops = dict(_base_.train_dataloader.dataset, pipeline=[*prepare, *_base_.finish])
train_dataloader = dict(
    sampler=dict(type='MaskShareSampler', share=1), dataset=dict(_delete_=True, type='MaskableDataset', dataset=crops)
)
