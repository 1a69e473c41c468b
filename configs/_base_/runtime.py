# Inherit this file once: mmengine rejects `custom_imports` in two sibling bases.
custom_imports = dict(imports=['nask'])
default_scope = 'mmocr'

env_cfg = dict(mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0), dist_cfg=dict(backend='nccl'))
randomness = dict(seed=0)

# For a training loader: a worker for each of this rank's cores but one, up to 12.
# An import statement would make mmengine read this as a lazy-import config.
_core_count = __import__('importlib').import_module('nask_core.runtime.cores').count_available_cores()
_spare_core_count = max(_core_count // int(__import__('os').environ.get('LOCAL_WORLD_SIZE', 1)) - 1, 0)
workers = dict(num_workers=min(_spare_core_count, 12), persistent_workers=True)
del _core_count, _spare_core_count

default_hooks = dict(
    param_scheduler=dict(type='ParamSchedulerHook'),
    epoch_seed=dict(type='EpochSeedHook'),
    holdout_check=dict(type='HoldoutCheckHook'),
    logger=dict(type='LoggerHook', interval=20),
    checkpoint=dict(type='SafeCheckpointHook', interval=1, max_keep_ckpts=2, save_best='sweep/hmean', rule='greater'),
    sync_buffers=dict(type='SyncBuffersHook'),  # so that every rank validates the weights that are saved
    visualization=dict(type='VisualizationHook', enable=False),
)
custom_hooks = [dict(type='ScoreThresholdHook')]
log_level = 'INFO'
log_processor = dict(window_size=20)
visualizer = dict(type='TextDetLocalVisualizer', name='visualizer', vis_backends=[dict(type='LocalVisBackend')])

val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
val_evaluator = dict(type='ThresholdSweepMetric')
test_evaluator = [dict(type='IoUProtocolMetric'), dict(type='IoUProtocolMetric', min_iou=0.75, prefix='iou75')]
