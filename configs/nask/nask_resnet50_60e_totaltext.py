# The paper's architecture on a long schedule, sized for one GPU. It has not been trained to its end.
_base_ = 'nask_resnet50_10e_totaltext.py'

train_dataloader = dict(batch_size=12, drop_last=True, dataset=dict(type='AutoSplitDataset'))
del _base_.train_dataloader.dataset['holdout'], _base_.val_dataloader.dataset['holdout']
val_dataloader = dict(dataset=dict(type='AutoSplitDataset', ann_file='textdet_val.json'))
train_cfg = dict(max_epochs=60, val_interval=10)
optim_wrapper = dict(
    optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))),
)
param_scheduler = [
    dict(type='WarmUpLR', by_epoch=False, max_steps=100),
    dict(type='PolyLR', power=1, convert_to_iter_based=True),
]
