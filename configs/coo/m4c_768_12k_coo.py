# M4C-COO at the paper's size and schedule. Appearance needs Manga109's images, and is pooled from the page.
_base_ = '../_base_/linking.py'

model = dict(
    type='M4CLinker',
    features=dict(
        phoc=dict(type='PHOCFeature'),
        fasttext=dict(type='FastTextFeature'),
        appearance=dict(type='AppearanceFeature'),
    ),
)

with_images = dict(
    images='data/coo/images', pipeline=[dict(type='PoolAppearance', remember=True), dict(type='PackLinkInputs')]
)
train_dataloader = dict(sampler=dict(type='InfiniteSampler'), dataset=with_images)
val_dataloader = dict(dataset=with_images)
test_dataloader = dict(dataset=with_images)

randomness = dict(seed=21)
train_cfg = dict(type='IterBasedTrainLoop', max_iters=12_000, val_interval=1000)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='Adam', lr=5e-5),
    paramwise_cfg=dict(custom_keys={'appearance.adapter': dict(lr_mult=0.1)}),
    clip_grad=dict(max_norm=0.25),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.2, by_epoch=False, end=1000),
    dict(type='MultiStepLR', milestones=[10_000, 11_000], by_epoch=False),
]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=1000, save_best='link/hmean'))
log_processor = dict(by_epoch=False)
