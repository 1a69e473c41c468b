_base_ = 'complete.py'

model = dict(neck=dict(attention=dict(groups=16)))
