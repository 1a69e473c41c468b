_base_ = ['../../_base_/coo_pages.py', '../../_base_/models/nask_resnet50.py']

model = dict(tis_head=dict(proposer=dict(source='kernel', threshold=0.4)))
train_dataloader = dict(dataset=dict(pipeline=[*_base_.augment, dict(type='PackNASKInputs')]))
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='Adam', lr=1e-4))
