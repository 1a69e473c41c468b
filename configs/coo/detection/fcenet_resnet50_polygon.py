_base_ = ['../../_base_/coo_pages.py', 'mmocr::textdet/fcenet/_base_fcenet_resnet50_fpn.py']

train_dataloader = dict(dataset=dict(pipeline=[*_base_.augment, dict(type='EvenPolygons'), _base_.pack]))
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=5e-4))

# MMOCR's detectors store no score threshold: give the test the sweep/threshold that validation logged.
custom_hooks = []
test_evaluator = dict(_delete_=True, type='IoUProtocolMetric', score_threshold=0.3)
