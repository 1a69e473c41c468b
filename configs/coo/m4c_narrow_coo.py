# M4C-COO, narrowed to train on a CPU, and without appearance, so that it needs no images.
_base_ = '../_base_/linking.py'

model = dict(
    type='M4CLinker',
    features=dict(phoc=dict(type='PHOCFeature'), fasttext=dict(type='FastTextFeature', size=64)),
    width=96,
    layers=3,
    heads=4,
    feed_forward=192,
    dropout=0,
)

train_pipeline = [
    dict(type='RandomLinkWords', prob=0.5),
    dict(type='RandomLayout', warp=0.08, shift=0.08, jitter=0.05),
    dict(type='PackLinkInputs'),
]
train_dataloader = dict(
    batch_size=64,
    sampler=dict(type='LinkWeightedSampler', weight=4),
    dataset=dict(min_regions=2, pipeline=train_pipeline),
)

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=20, val_interval=5)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='ConvMuon', lr=3e-3, weight_decay=0.1), clip_grad=dict(max_norm=1)
)
param_scheduler = [
    dict(type='WarmUpLR', by_epoch=False, max_steps=100),
    dict(type='PolyLR', power=1, convert_to_iter_based=True),
]
