"""Write docs/reference.md, the page of all registered types, from their docstrings and signatures."""

import inspect
import re
from pathlib import Path

import mmengine.registry
import mmocr.registry

import coo  # noqa: F401  (registers the types of both packages)

REFERENCE_PATH = Path(__file__).with_name('reference.md')
REGISTRY_TITLES = {
    'MODELS': 'Models',
    'DATASETS': 'Data sets',
    'TRANSFORMS': 'Transforms',
    'DATA_SAMPLERS': 'Samplers',
    'METRICS': 'Metrics',
    'HOOKS': 'Hooks',
    'OPTIMIZERS': 'Optimizers',
    'OPTIM_WRAPPERS': 'Optimizer wrappers',
    'PARAM_SCHEDULERS': 'Schedulers',
    'TASK_UTILS': 'Task utilities',
    'VISUALIZERS': 'Visualizers',
}
INTRODUCTION = """# Registered types

Every `type=` that nask adds to a config. A type from `coo` needs `custom_imports = dict(imports=['coo'])`.
`python docs/generate_reference.py` writes this page from the docstrings."""


def list_registered_types() -> dict[str, dict[str, type]]:
    """Return the classes that `nask` and `coo` register, by registry name and then by type name."""
    types: dict[str, dict[str, type]] = {}
    for module in (mmocr.registry, mmengine.registry):
        for registry_name, registry in vars(module).items():
            if isinstance(registry, mmengine.registry.Registry):
                for name, cls in registry.module_dict.items():
                    if cls.__module__.partition('.')[0] in ('nask', 'coo'):
                        types.setdefault(registry_name.removeprefix('MMENGINE_'), {})[name] = cls
    return types


def parse_docstring(cls: type) -> tuple[str, dict[str, str]]:
    """Return the description in the docstring of `cls`, and the text of each `Args:` entry by parameter name."""
    description, _, rest = inspect.cleandoc(cls.__doc__ or '').partition('\nArgs:\n')
    section = re.split(r'\n\n(?=\S)', rest)[0]
    arguments = {}
    for names, text in re.findall(r'^    (\S[^:\n]*): (.*(?:\n {8}.*)*)', section, re.MULTILINE):
        arguments |= {name.strip(' *'): ' '.join(text.split()) for name in names.split(',')}
    return re.split(r'\n\n\w+:\n', description)[0].strip(), arguments


def format_type(name: str, cls: type) -> str:
    """Return the Markdown section of `cls`, which is registered as `name`."""
    description, arguments = parse_docstring(cls)
    parameters = inspect.signature(cls).parameters
    rows = []
    for argument, text in arguments.items():
        parameter = parameters.get(argument)
        if parameter is None:  # passed on through **kwargs
            default = ''
        elif parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            argument, default = '*' * (1 + (parameter.kind == parameter.VAR_KEYWORD)) + argument, ''
        elif parameter.default is parameter.empty:
            default = 'required'
        else:
            value = parameter.default
            default = f'`{value.name}`, bundled' if isinstance(value, Path) else f'`{value!r}`'
        rows.append('| ' + ' | '.join(cell.replace('|', r'\|') for cell in (f'`{argument}`', default, text)) + ' |')
    table = ['\n'.join(['| Argument | Default | Meaning |', '|---|---|---|', *rows])] if rows else []
    return '\n\n'.join([f'### `{name}`', f'In `{cls.__module__}`.', description, *table])


def render_reference() -> str:
    """Return the text of the whole page."""
    sections = [INTRODUCTION]
    types = list_registered_types()
    for registry_name, title in REGISTRY_TITLES.items():
        # The patches of nask.compat replace MMOCR's own types, and only on the stacks that need them.
        classes = {name: cls for name, cls in types.pop(registry_name, {}).items() if '.compat.' not in cls.__module__}
        if classes:
            sections += [f'## {title}', *(format_type(name, cls) for name, cls in sorted(classes.items()))]
    if undocumented := {
        name for classes in types.values() for name, cls in classes.items() if '.compat.' not in cls.__module__
    }:
        raise KeyError(f'REGISTRY_TITLES has no entry for the registry of {sorted(undocumented)}')
    return '\n\n'.join(sections) + '\n'


if __name__ == '__main__':
    REFERENCE_PATH.write_text(render_reference(), encoding='utf-8')
