_base_ = [
    '../_base_/runtime.py',
    '../_base_/data.py',
    '../_base_/models/nask_resnet50.py',
    '../_base_/schedules/adam_10e.py',
]

model = dict(
    tis_head=dict(proposer=dict(threshold=0.7)),
    fox_head=dict(postprocessor=dict(centre_line_threshold=0.6, num_points=8)),
)

data_root = 'data/totaltext'
train_dataloader = dict(_base_.workers, dataset=dict(data_root=data_root))
val_dataloader = dict(dataset=dict(data_root=data_root))
test_dataloader = dict(dataset=dict(data_root=data_root))
test_evaluator = [*_base_.test_evaluator, dict(type='DetEvalMetric')]  # the paper's metric on Total-Text
