# Row 1 of the paper's Table 3. The data is what `coo prepare` or `coo synth --crops` writes.
_base_ = '../../_base_/recognition.py'

model = dict(
    type='TRBA',
    data_preprocessor=dict(type='TextRecogDataPreprocessor', mean=[127.5] * 3, std=[127.5] * 3, bgr_to_rgb=True),
    preprocessor=dict(type='TPSRectifier', size=(32, 100)),
    backbone=dict(type='FANResNet'),
    encoder=dict(type='BiLSTMEncoder'),
    decoder=dict(
        type='TRBAAttentionDecoder',
        max_seq_len=27,  # 25 characters, and the start and end tokens
        dictionary=dict(type='COODictionary', with_start=True, with_end=True, with_padding=True, with_unknown=True),
        module_loss=dict(type='CEModuleLoss', ignore_first_char=True, flatten=True, reduction='mean'),
        postprocessor=dict(type='AttentionPostprocessor', ignore_chars=['padding', 'unknown']),
    ),
)

load = [dict(type='LoadImage'), dict(type='LoadOCRAnnotations', with_text=True, with_polygon=True)]
finish = [
    dict(type='StretchCrop', size=(32, 100)),
    dict(type='PackTextRecogInputs', meta_keys=('img_path', 'ori_shape', 'img_shape', 'valid_ratio')),
]
crops = dict(type='OCRDataset', data_root='data/coo_prepared', pipeline=[*load, *finish])
train_dataloader = dict(
    _base_.workers,
    batch_size=128,
    sampler=dict(type='InfiniteSampler'),
    dataset=dict(crops, ann_file='textrecog_train.json'),
)
val_dataloader = dict(
    batch_size=64,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(crops, ann_file='textrecog_val.json', test_mode=True),
)
test_dataloader = dict(val_dataloader, dataset=dict(crops, ann_file='textrecog_test.json', test_mode=True))

randomness = dict(seed=21)
train_cfg = dict(type='IterBasedTrainLoop', max_iters=200_000, val_interval=2000)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='Adam'), clip_grad=dict(max_norm=5))
param_scheduler = [dict(type='OneCycleLR', eta_max=5e-4, div_factor=20, final_div_factor=1000, by_epoch=False)]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=2000))
log_processor = dict(by_epoch=False)
