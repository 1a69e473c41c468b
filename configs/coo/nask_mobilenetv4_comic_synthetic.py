# A smaller comic detector: the narrow scene detector, fine-tuned on synthetic sound effects alone. Train that first.
_base_ = ['../nask/nask_mobilenetv4_fast_totaltext.py', '../_base_/synthetic.py']

custom_imports = dict(imports=['coo'])
load_from = 'work_dirs/nask_mobilenetv4_fast_totaltext/epoch_70.pth'
model = dict(
    backbone=dict(pretrained=False),
    roi_sampler=dict(rois_per_image=4),
    # Thin, widely spaced characters give a low-scoring kernel and center line.
    tis_head=dict(proposer=dict(threshold=0.3)),
    fox_head=dict(postprocessor=dict(centre_line_threshold=0.35)),
)

windows = dict(_base_.sources, _delete_=True, type='SyntheticDetDataset')
resize = [dict(type='ResizeShortSide', short_side=640, min_aspect=1.41), dict(type='ToGrey')]
load, labels, pack = _base_.test_pipeline[0], _base_.test_pipeline[2], _base_.test_pipeline[3]
test_pipeline = [load, *resize, labels, pack]
train_dataloader = dict(
    sampler=dict(_delete_=True, type='DefaultSampler'),
    dataset=dict(windows, split='train', length=4000, pipeline=[dict(type='ToGrey'), dict(type='PackNASKInputs')]),
)
synthetic_pages = dict(windows, length=100, side=896, scale=(0.9, 1.3), effects=5, test_mode=True)
val_dataloader = dict(dataset=dict(synthetic_pages, split='val', pipeline=[*resize, pack]))
# Requires Manga109.
real_pages = dict(_delete_=True, type='COODetDataset', data_root='data/coo', split='test', test_mode=True)
test_dataloader = dict(dataset=dict(real_pages, pipeline=test_pipeline))
test_evaluator = [metric for metric in _base_.test_evaluator if metric['type'] != 'DetEvalMetric']

train_cfg = dict(max_epochs=10, val_interval=1)
