# The config of `coo finetune` for the recognizer, in a directory where it has written data/corrected.
_base_ = '../reader_attention_comic.py'

load_from = 'nask://coo-reader'
model = dict(encoder=dict(trunk=dict(pretrained=False)))

train_dataloader = dict(
    _delete_=True,
    batch_size=32,
    sampler=dict(type='InfiniteSampler'),
    dataset=dict(_base_.real, data_root='data/corrected'),
)
val_dataloader = val_cfg = val_evaluator = None

train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=200)
optim_wrapper = dict(optimizer=dict(lr=5e-4, weight_decay=0))
param_scheduler = None
custom_hooks = [dict(type='RecognitionLabelsHook'), dict(type='TimeLimitHook', seconds=420)]
default_hooks = dict(checkpoint=None)
