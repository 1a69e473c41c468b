_base_ = 'complete.py'

model = dict(roi_extractor=dict(_delete_=True, type='RoIAlignExtractor', output_size=(8, 32), sampling_ratio=1))
