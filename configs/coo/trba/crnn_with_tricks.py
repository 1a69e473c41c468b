# The tricks of row 6 with another recognizer: MMOCR's CRNN. Only the model's type has to change.
_base_ = 'row6_mask_half.py'

model = dict(
    _delete_=True,
    type='BestViewRecognizer',
    data_preprocessor=_base_.model.data_preprocessor,
    backbone=dict(type='MiniVGG', leaky_relu=False, input_channels=3),
    decoder=dict(
        type='CRNNDecoder',
        in_channels=512,
        rnn_flag=True,
        dictionary=dict(type='COODictionary', with_padding=True, with_unknown=True),
        module_loss=dict(type='CTCModuleLoss', zero_infinity=True),
        postprocessor=dict(type='CTCPostProcessor'),
    ),
)
