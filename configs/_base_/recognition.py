_base_ = 'runtime.py'

custom_imports = dict(imports=['coo'])
custom_hooks = [dict(type='RecognitionLabelsHook')]
default_hooks = dict(logger=dict(interval=100), checkpoint=dict(save_best='recog/word_acc'))
visualizer = dict(type='KanaVisualizer')

# MMOCR's default modes delete all kana before they compare.
val_evaluator = dict(_delete_=True, type='WordMetric', mode='exact')
test_evaluator = dict(_delete_=True, type='WordMetric', mode='exact')
