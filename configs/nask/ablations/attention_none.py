_base_ = 'complete.py'

model = dict(neck=dict(attention=None))
