# The paper's model and schedule on crops of 256 pixels, which a CPU can finish.
_base_ = 'nask_resnet50_10e_totaltext.py'

load, labels, crop, photometric, pack = _base_.train_pipeline
train_dataloader = dict(
    dataset=dict(pipeline=[load, labels, dict(crop, size=256, short_side=(320, 800)), photometric, pack])
)
