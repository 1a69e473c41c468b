_base_ = 'complete.py'

model = dict(type='SecondStageAlone')
