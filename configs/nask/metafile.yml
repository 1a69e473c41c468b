# nask_core/zoo.py reads this file too. A model whose Weights start with nask:// is pretrained, and a user's weights
# may also belong to one of its Other Configs. `mim download` fetches only HTTP URLs, and quotes any other Weights in its
# error, so those are sentences. They must not contain a comma. `mim search` shows Paper only if it is a string.
Collections:
  - Name: NASK
    Paper: 'All You Need is a Second Look: Towards Arbitrary-Shaped Text Detection'
    README: configs/nask/README.md
    Metadata:
      Paper URL: https://arxiv.org/abs/2106.12720

Models:
  - Name: nask-fast
    In Collection: NASK
    Config: configs/nask/nask_mobilenetv4_wide_totaltext.py
    Weights: nask://nask-fast is already installed; `nask config nask-fast --weights` prints its path
    Metadata:
      Task: Text Detection
      Training Data: Total-Text, ICDAR 2015 and synthetic text
      Training Config: configs/nask/nask_mobilenetv4_wide_scenes.py
      Other Configs: [configs/nask/nask_mobilenetv4_fast_totaltext.py]
    Results:
      - {Task: Text Detection, Dataset: Total-Text, Metrics: {hmean-iou: 0.843, hmean-deteval: 0.824}}
      - {Task: Text Detection, Dataset: ICDAR2015, Metrics: {hmean-iou: 0.826}}

  - Name: nask-base
    In Collection: NASK
    Config: configs/nask/nask_convnext_tiny_totaltext.py
    Weights: nask://nask-base is already installed; `nask config nask-base --weights` prints its path
    Metadata:
      Task: Text Detection
      Training Data: Total-Text, ICDAR 2015 and synthetic text
      Training Config: configs/nask/nask_convnext_tiny_scenes.py
    Results:
      - {Task: Text Detection, Dataset: Total-Text, Metrics: {hmean-iou: 0.876, hmean-deteval: 0.870}}
      - {Task: Text Detection, Dataset: ICDAR2015, Metrics: {hmean-iou: 0.873}}

  - Name: nask_mobilenetv4_fast_totaltext
    In Collection: NASK
    Config: configs/nask/nask_mobilenetv4_fast_totaltext.py
    Weights: 'not released: train the config'
    Metadata:
      Task: Text Detection
      Training Data: Total-Text
    Results:
      - {Task: Text Detection, Dataset: Total-Text, Metrics: {hmean-iou: 0.833, hmean-deteval: 0.839}}

  - Name: nask_resnet50_10e_totaltext_256
    In Collection: NASK
    Config: configs/nask/nask_resnet50_10e_totaltext_256.py
    Weights: 'not released: train the config'
    Metadata:
      Task: Text Detection
      Training Data: Total-Text
    Results:
      - {Task: Text Detection, Dataset: Total-Text, Metrics: {hmean-iou: 0.666, hmean-deteval: 0.675}}
