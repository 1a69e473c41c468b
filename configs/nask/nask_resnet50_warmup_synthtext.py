# The paper's warm-up. Give its last checkpoint to a nask_resnet50_10e config as `load_from`.
_base_ = [
    '../_base_/runtime.py',
    '../_base_/data.py',
    '../_base_/models/nask_resnet50.py',
    '../_base_/schedules/adam_10e.py',
]

model = dict(type='FirstStageAlone')
optim_wrapper = dict(optimizer=dict(lr=2e-4))
param_scheduler = []

# SynthText as MMOCR's prepare_dataset.py writes it, or what `nask synth` generates. Neither has a test split.
data_root = 'data/synthtext'
train_dataloader = dict(_base_.workers, dataset=dict(data_root=data_root))
test_dataloader = val_dataloader = dict(
    _base_.val_dataloader, dataset=dict(_base_.val_dataloader.dataset, data_root=data_root)
)
