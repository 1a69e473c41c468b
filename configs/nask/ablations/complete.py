# The narrow model on the short schedule that all the ablations share.
_base_ = '../nask_mobilenetv4_fast_totaltext.py'

train_cfg = dict(max_epochs=3, val_interval=3)
param_scheduler = _base_.param_scheduler
param_scheduler[0].max_steps = 40
