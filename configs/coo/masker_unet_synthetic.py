# coo-masker, the pretrained model.
_base_ = ['../_base_/runtime.py', '../_base_/manga.py']

custom_imports = dict(imports=['coo'])
custom_hooks = []
default_hooks = dict(logger=dict(interval=100), checkpoint=dict(save_best=None))
# A missed stroke costs more than erased artwork, so the threshold is low.
# It was chosen on the synthetic validation crops.
model = dict(type='StrokeSegmenter', threshold=0.05)

# That title's artist published the stroke layers that the masks are evaluated on, so it is excluded from synthesis.
synthetic_dataset = dict(
    _base_.sources, type='SyntheticStrokeDataset', without_titles=['ubunchu'], traces=[], dialogue_fonts=[]
)
train_dataloader = dict(
    _base_.workers,
    batch_size=32,
    collate_fn=dict(type='default_collate'),
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(synthetic_dataset, length=16_000, uses=3),
)
val_dataloader = dict(train_dataloader, dataset=dict(synthetic_dataset, split='val', length=640, test_mode=True))
test_dataloader = val_dataloader
val_evaluator = dict(_delete_=True, type='StrokeMaskMetric')
test_evaluator = dict(_delete_=True, type='StrokeMaskMetric')

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=8, val_interval=2)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='ConvMuon', lr=6e-3, weight_decay=0.05, bfloat16=True))
param_scheduler = [
    dict(type='WarmUpLR', by_epoch=False, max_steps=50),
    dict(type='PolyLR', power=1, convert_to_iter_based=True),
]
