"""Prints a config's FLOPs and parameters by module. MMOCR's script of this name needs fvcore; this one does not."""

import argparse

from mmengine import Config
from mmengine.analysis import get_model_complexity_info
from mmengine.registry import init_default_scope
from mmocr.registry import MODELS

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config', help="a detector's config file")
    parser.add_argument('--shape', type=int, nargs=2, default=[640, 640], metavar=('HEIGHT', 'WIDTH'))
    arguments = parser.parse_args()
    config = Config.fromfile(arguments.config)
    init_default_scope(config.get('default_scope', 'mmocr'))
    model = MODELS.build(config.model).eval()
    print(get_model_complexity_info(model, (3, *arguments.shape), show_arch=False)['out_table'])
