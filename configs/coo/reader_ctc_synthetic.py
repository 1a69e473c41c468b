# A smaller recognizer, trained on synthetic sound effects alone.
_base_ = ['../_base_/recognition.py', '../_base_/synthetic.py']

model = dict(
    type='EncoderDecoderRecognizer',
    data_preprocessor=dict(type='TextRecogDataPreprocessor', mean=[127.5] * 3, std=[63.75, 63.75, 127.5]),
    backbone=dict(
        type='ReaderBackbone',
        trunk=dict(type='TimmFeatures', model_name='resnet18.a1_in1k', out_indices=[2], frozen=['conv1', 'bn1']),
    ),
    encoder=dict(type='TwoAxisEncoder'),
    decoder=dict(type='WordListCTCDecoder'),
)

pack = dict(type='PackTextRecogInputs', meta_keys=('img_path', 'img_shape', 'valid_ratio', 'tallness'))
train_pipeline = [dict(type='ReaderCrop', jitter=0.05), dict(pack, meta_keys=(*pack['meta_keys'], 'letter_cells'))]
test_crop = dict(type='ReaderCrop', letter_sizes=(28, 33, 40))
crops = dict(_base_.sources, type='SyntheticRecogDataset')
train_dataloader = dict(
    _base_.workers,
    batch_size=48,
    sampler=dict(type='DefaultSampler'),
    dataset=dict(crops, split='train', length=24_000, uses=2, pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=64,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(crops, split='val', length=1000, test_mode=True, pipeline=[test_crop, pack]),
)
# Requires Manga109.
load = [dict(type='LoadImage'), dict(type='LoadOCRAnnotations', with_text=True, with_polygon=True)]
real_regions = dict(type='COORecogDataset', data_root='data/coo', split='test', test_mode=True)
test_dataloader = dict(val_dataloader, dataset=dict(real_regions, pipeline=[*load, test_crop, pack]))

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=29, val_interval=3)
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='ConvMuon', lr=5e-3, weight_decay=0.05), clip_grad=dict(max_norm=20)
)
param_scheduler = [
    dict(type='WarmUpLR', by_epoch=False, max_steps=50),
    dict(type='PolyLR', power=1, convert_to_iter_based=True),
]
