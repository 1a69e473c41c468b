# Trains nask-base, the pretrained model, on one GPU.
_base_ = ['../_base_/scenes.py', '../_base_/models/nask_convnext_tiny.py']


def find_configs(root, type_name):
    """Return the dicts of this `type_name` that are nested anywhere in `root`, in breadth-first order."""
    nodes = [root]
    for node in nodes:
        nodes += node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
    return [node for node in nodes if isinstance(node, dict) and node.get('type') == type_name]


side = 480
totaltext, icdar2015, pages = _base_.train_dataloader.dataset.datasets
pages.side = side
for dataset, short_sides in (totaltext, [(440, 1100), (220, 1700)]), (icdar2015, [(620, 1300), (380, 1900)]):
    for transform, short_side in zip(find_configs(dataset, 'RandomTextCrop'), short_sides, strict=True):
        transform.update(size=side, short_side=short_side, angle_spread=12)
overrides = dict(
    StackTextStrips=dict(size=side), DrawWords=dict(share=0.15), RandomQuarterTurn=dict(sideways_share=0.08)
)
for type_name, options in overrides.items():
    for transform in find_configs([totaltext, icdar2015, pages], type_name):
        transform.update(options)
del find_configs, dataset, short_sides, short_side, transform, overrides, type_name, options

train_dataloader = dict(
    batch_size=24,
    sampler=dict(shares=[0.64, 0.33, 0.03], length=6192),
    dataset=dict(datasets=[totaltext, icdar2015, pages]),
)

train_cfg = dict(max_epochs=5, val_interval=5)
_base_.param_scheduler[0].max_steps = 40
optim_wrapper = dict(optimizer=dict(lr=2e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.15))))
