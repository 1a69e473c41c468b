# Trains nask-fast, the pretrained model. Run it as two processes, so that a batch has 16 crops.
_base_ = ['../_base_/scenes.py', '../_base_/models/nask_mobilenetv4_wide.py']
