# The config of `coo finetune` for the detector, in a directory where it has written data/corrected.
_base_ = '../nask_convnext_comic.py'

load_from = 'nask://nask-comic'
model = dict(backbone=dict(pretrained=False))

pages = 'data/corrected/textdet_train.json'
pipeline = [
    _base_.load_cached,
    _base_.labels,
    dict(_base_.crop, size=320, short_side=(380, 800), on_text_share=0.55),
    dict(type='RandomFlip', prob=0.15),
    dict(type='PasteEffects', pages=pages, effects=1),
    dict(type='RandomInk', inverted=0.03),
    dict(type='PackNASKInputs'),
]
train_dataloader = dict(
    _delete_=True,
    batch_size=6,
    sampler=dict(type='InfiniteSampler'),
    dataset=dict(type='ComicPageDataset', data_root='data/corrected', ann_file='textdet_train.json', pipeline=pipeline),
)
val_dataloader = val_cfg = val_evaluator = None

train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=600)
optim_wrapper = dict(optimizer=dict(lr=4e-4, weight_decay=0))
param_scheduler = None
custom_hooks = [dict(type='TimeLimitHook', seconds=420)]
default_hooks = dict(checkpoint=None)
