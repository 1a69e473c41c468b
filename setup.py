"""Map the two source roots and the configs into packages, and list the core's dependencies."""

import shutil
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

import setuptools
from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

CORE_REQUIREMENTS = [
    'defusedxml',
    'filelock',
    'jaconv',
    'natsort',
    'numpy',
    'packaging',
    'pillow>=10.1',
    'pillow-heif',
    'pillow-heif<1.9; python_version < "3.14"',  # later releases would replace a user's Pillow 11 or 12
    'pypdfium2>=5',
    'pyyaml',
    'rapidfuzz>=2',
    'rich',
    'shapely>=2.0',
]
OPENCV = 'opencv-python-headless', 'opencv-python', 'opencv-contrib-python-headless', 'opencv-contrib-python'
ONNX_RUNTIME = 'onnxruntime', 'onnxruntime-gpu', 'onnxruntime-directml', 'onnxruntime-openvino'


def select_distribution(candidates: tuple[str, ...], mmocr_default: str) -> str:
    """Return the installed distribution among `candidates`, since a second one would overwrite its files.

    If none is installed, return the first; if the target environment is unknown, return `mmocr_default`.
    """
    site_packages = sysconfig.get_path('platlib')  # pip candidates with the user's Python, but hides its packages
    names = {
        (distribution.metadata['Name'] or '').replace('_', '-') for distribution in distributions(path=[site_packages])
    }
    # Other tools build in a new environment, for a wheel that may end up beside MMOCR.
    is_target_unknown = Path(setuptools.__file__).is_relative_to(site_packages)
    return next((name for name in candidates if name in names), mmocr_default if is_target_unknown else candidates[0])


class BuildWithConfigs(build_py):
    """Copy the configs, tools and model index into nask/.mim, where OpenMMLab's tools search for them."""

    def run(self) -> None:
        """Build the packages and, unless the install is editable, nask/.mim."""
        super().run()
        if not self.editable_mode:
            mim_directory = Path(self.build_lib, 'nask', '.mim')
            shutil.rmtree(mim_directory, ignore_errors=True)  # left by an earlier build
            for directory in ('configs', 'tools'):
                shutil.copytree(directory, mim_directory / directory, ignore=shutil.ignore_patterns('__pycache__'))
            shutil.copy('model-index.yml', mim_directory)


setup(
    install_requires=[
        *CORE_REQUIREMENTS,
        select_distribution(OPENCV, 'opencv-python'),
        select_distribution(ONNX_RUNTIME, 'onnxruntime') + '>=1.18',
    ],
    packages=find_packages('projects') + find_packages('custom_ops'),
    package_dir={'': 'projects', 'geoalign': 'custom_ops/geoalign'},
    package_data={
        'geoalign': ['csrc/*', 'py.typed'],
        'nask': ['py.typed'],
        'nask_core': [
            'pretrained/*',
            'comics/dicts/*',
            'glossary/*.csv',
            'results/exporters/*.html',
            'visualization/fonts/*',
            'py.typed',
        ],
        'coo': ['dicts/*', 'py.typed'],
    },
    include_package_data=False,
    cmdclass={'build_py': BuildWithConfigs},
)
