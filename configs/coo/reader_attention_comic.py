# coo-reader, the pretrained model.
_base_ = ['../_base_/recognition.py', '../_base_/manga.py']

model = dict(
    type='EncoderDecoderRecognizer',
    data_preprocessor=dict(type='TextRecogDataPreprocessor', mean=[127.5], std=[127.5]),
    encoder=dict(
        type='CanvasEncoder',
        trunk=dict(type='TimmFeatures', model_name='resnet18.a1_in1k', out_indices=[2, 3], frozen=['conv1', 'bn1']),
    ),
    decoder=dict(type='CoverageAttentionDecoder'),
)

labels = dict(type='LoadOCRAnnotations', with_text=True, with_polygon=True)
pack = dict(type='PackTextRecogInputs', meta_keys=('img_path', 'img_shape', 'valid_ratio', 'slenderness'))
real_pipeline = [
    _base_.load_cached,
    labels,
    dict(type='CropRegion', margin=0.3),
    dict(type='RandomWobble'),
    dict(type='RandomInk', weight=0.5, inverted=0.2),
    dict(type='CanvasCrop', distortion=0.13, jitter=0.04),
    pack,
]
drawn_pipeline = [
    dict(type='RandomInk', weight=0, tone=0.25, low_resolution=0.1, inverted=0.05),
    dict(type='CanvasCrop', distortion=0.06, jitter=0.035),
    dict(pack, meta_keys=(*pack['meta_keys'], 'letter_cells')),
]
test_pipeline = [_base_.load, labels, dict(type='CanvasCrop', views=[(1, 0), (0.88, 0)]), pack]

real = dict(_base_.labelled, type='ComicRegionDataset', pipeline=real_pipeline)
drawn = dict(
    _base_.sources, type='SyntheticRecogDataset', length=1000, uses=2, empty_share=0.05, pipeline=drawn_pipeline
)
train_dataloader = dict(
    _base_.workers,
    batch_size=64,
    drop_last=True,
    sampler=dict(type='MixtureSampler', shares=[0.12, 0.88], length=32_000),
    dataset=dict(type='ConcatDataset', datasets=[real, drawn], verify_meta=False),
)
val_dataloader = dict(
    batch_size=32,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(_base_.held_out, type='ComicRegionDataset', pipeline=test_pipeline),
)
test_dataloader = val_dataloader

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=20, val_interval=2)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='ConvMuon', lr=6e-3, weight_decay=0.05, bfloat16=True),
    clip_grad=dict(max_norm=20),
)
param_scheduler = [
    dict(type='WarmUpLR', by_epoch=False, max_steps=50),
    dict(type='PolyLR', power=1, convert_to_iter_based=True),
]
