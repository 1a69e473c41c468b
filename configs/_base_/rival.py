# One of MMOCR's detectors, with nask-fast's data and augmentation.
_base_ = 'totaltext_crops.py'

# With a ResNet, Muon converges slightly faster per step, but nearly doubles the step time on a CPU.
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=2e-3))
train_cfg = dict(max_epochs=21, val_interval=7)

# These detectors store no score threshold. `nask bench` chooses one on validation data; for `mim test`, give
# test_evaluator the sweep/threshold that validation logged.
custom_hooks = [dict(type='ChannelsLastHook')]
