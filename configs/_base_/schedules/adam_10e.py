# The paper's fine-tuning. It gives the decay factor but not its period; here that is an epoch.
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=10, val_interval=1)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='Adam', lr=1e-4))
param_scheduler = [dict(type='ExponentialLR', gamma=0.9)]
