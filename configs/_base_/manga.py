# The training data of the comic models. docs/train-comics.md says what to put in these directories.
labelled = dict(data_root='data/manga', ann_file='textdet_train.json')
held_out = dict(data_root='data/manga', ann_file='textdet_val.json', test_mode=True)
sources = dict(
    data_root='data/coo',
    split='train',
    backgrounds=['data/backgrounds'],
    fonts=['data/fonts/lettering'],
    dialogue_fonts=['data/fonts/dialogue'],
    traces=['data/traces'],
    real_pages='data/manga/textdet_train.json',
)
load = dict(type='LoadImage')
load_cached = dict(load, type='LoadCachedImage')
