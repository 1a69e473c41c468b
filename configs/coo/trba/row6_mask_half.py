# Row 6: Hard RoI masking on half of each batch.
_base_ = 'row5_mask_all.py'

train_dataloader = dict(sampler=dict(share=0.5))
