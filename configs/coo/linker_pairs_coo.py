# coo-linker, the pretrained model.
_base_ = '../_base_/linking.py'

model = dict(type='PairLinker', members=5, width=48, layers=3, threshold=0.45)

train_pipeline = [
    dict(type='RandomSinglePage', prob=0.2),
    dict(type='RandomTextErrors', rate=0.1, prob=0.5),
    dict(type='RandomLayout', warp=0.08, jitter=0.05, prob=0.8),
    dict(type='PackLinkInputs'),
]
train_dataloader = dict(
    batch_size=64,
    sampler=dict(type='LinkWeightedSampler', weight=3),
    dataset=dict(min_regions=2, pipeline=train_pipeline),
)

# Longer training overfits the 1,923 links.
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=10, val_interval=5)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='ConvMuon', lr=1.5e-2, weight_decay=0.2))
param_scheduler = [
    dict(type='WarmUpLR', by_epoch=False, max_steps=30),
    dict(type='PolyLR', power=1, convert_to_iter_based=True),
]
