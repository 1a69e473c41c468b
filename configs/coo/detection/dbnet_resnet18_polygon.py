_base_ = ['../../_base_/coo_pages.py', 'mmocr::textdet/dbnet/_base_dbnet_resnet18_fpnc.py']

model = dict(det_head=dict(postprocessor=dict(text_repr_type='poly', epsilon_ratio=0.002)))
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='SGD', lr=0.007, momentum=0.9, weight_decay=1e-4))

# MMOCR's detectors store no score threshold: give the test the sweep/threshold that validation logged.
custom_hooks = []
test_evaluator = dict(_delete_=True, type='IoUProtocolMetric', score_threshold=0.3)
