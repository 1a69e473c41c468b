"""Fast config loading, and shallow backbones, for tests."""

from mmengine import Config

# Options of `timm.create_model`, by the prefix of the model's name. Some configs state a ResNet's widths.
SHALLOW_BACKBONE_OPTIONS = {
    'convnext': {'depths': (1, 1, 1, 1), 'dims': (16, 32, 48, 64)},
    'resnet': {'layers': (1, 1, 1, 1)},
}


def read_config(path):
    """Return the config at `path` with code formatting disabled.

    A runner formats its config for the log and for each checkpoint, which takes longer than a smoke run.
    """
    config = Config.fromfile(str(path))  # which ignores its own format_python_code for a config that is not lazy
    return Config(config.to_dict(), cfg_text=config.text, filename=config.filename, format_python_code=False)


def iterate_nodes(node):
    """Yield every dict in the nested dicts and lists of `node`, each before its children."""
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from iterate_nodes(child)


def reduce_backbone(config):
    """Give the timm backbone in `config` random weights, and one block per stage if it is large, in place."""
    for node in iterate_nodes(config.model):
        if node.get('type') == 'TimmFeatures':
            node.pretrained = False
            for prefix, options in SHALLOW_BACKBONE_OPTIONS.items():
                node.update(options if node.model_name.startswith(prefix) else {})
