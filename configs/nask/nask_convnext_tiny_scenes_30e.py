# nask-base with six times its training: about 25 minutes on an H100. It has not been run to its end.
_base_ = 'nask_convnext_tiny_scenes.py'

train_cfg = dict(max_epochs=30)
