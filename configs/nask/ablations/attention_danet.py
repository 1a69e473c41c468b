_base_ = 'complete.py'

model = dict(neck=dict(attention=dict(_delete_=True, type='DualAttention')))
