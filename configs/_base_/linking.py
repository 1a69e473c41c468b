# The base config of the linkers: COO's annotations and splits, with no images.
_base_ = 'runtime.py'

custom_imports = dict(imports=['coo'])
custom_hooks = [dict(type='FitLinkerHook')]
default_hooks = dict(
    logger=dict(interval=100), checkpoint=dict(save_best=None), visualization=dict(type='LinkVisualizationHook')
)
visualizer = dict(type='LinkVisualizer')

pages = dict(type='COOLinkDataset', data_root='data/coo', pipeline=[dict(type='PackLinkInputs')])
train_dataloader = dict(batch_size=128, sampler=dict(type='DefaultSampler'), dataset=dict(pages, split='train'))
val_dataloader = dict(
    batch_size=128,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(pages, split='val', test_mode=True),
)
test_dataloader = dict(val_dataloader, dataset=dict(pages, split='test', test_mode=True))
val_evaluator = dict(_delete_=True, type='LinkMetric')
test_evaluator = [dict(type='LinkMetric'), dict(type='LinkMetric', count_repeats=True, prefix='authors')]
