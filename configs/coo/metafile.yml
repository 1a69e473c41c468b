# configs/nask/metafile.yml explains the fields.
Collections:
  - Name: COO
    Paper: 'COO: Comic Onomatopoeia Dataset for Recognizing Arbitrary or Truncated Texts'
    README: configs/coo/README.md
    Metadata:
      Paper URL: https://arxiv.org/abs/2207.04675

Models:
  - Name: nask-comic
    In Collection: COO
    Config: configs/coo/nask_convnext_comic.py
    Weights: nask://nask-comic is already installed; `nask config nask-comic --weights` prints its path
    Metadata:
      Task: Text Detection
      Training Data: Manga and synthetic sound effects
      Other Configs: [configs/coo/nask_mobilenetv4_comic_synthetic.py]
    Results:
      - {Task: Text Detection, Dataset: Manga-val, Metrics: {hmean-iou: 0.861}}
      - {Task: Text Detection, Dataset: Manga-test, Metrics: {hmean-iou: 0.624}}

  - Name: coo-reader
    In Collection: COO
    Config: configs/coo/reader_attention_comic.py
    Weights: nask://coo-reader is already installed; `nask config coo-reader --weights` prints its path
    Metadata:
      Task: Text Recognition
      Training Data: Manga and synthetic sound effects
      Other Configs: [configs/coo/reader_ctc_synthetic.py]
    Results:
      - {Task: Text Recognition, Dataset: Manga-val, Metrics: {word_acc: 0.842}}
      - {Task: Text Recognition, Dataset: Manga-test, Metrics: {word_acc: 0.707}}

  - Name: coo-linker
    In Collection: COO
    Config: configs/coo/linker_pairs_coo.py
    Weights: nask://coo-linker is already installed; `nask config coo-linker --weights` prints its path
    Metadata:
      Task: Link Prediction
      Training Data: COO
    Results:
      - {Task: Link Prediction, Dataset: COO, Metrics: {hmean: 0.906}}

  - Name: coo-masker
    In Collection: COO
    Config: configs/coo/masker_unet_synthetic.py
    Weights: nask://coo-masker is already installed; `nask config coo-masker --weights` prints its path
    Metadata:
      Task: Stroke Segmentation
      Training Data: Synthetic sound effects
    Results:
      - {Task: Stroke Segmentation, Dataset: Ubunchu, Metrics: {ink_covered: 0.977, background_kept: 0.915}}

  - Name: m4c_narrow_coo
    In Collection: COO
    Config: configs/coo/m4c_narrow_coo.py
    Weights: 'not released: train the config'
    Metadata:
      Task: Link Prediction
      Training Data: COO
    Results:
      - {Task: Link Prediction, Dataset: COO, Metrics: {hmean: 0.734}}
