"""`python compile_script.py SOURCE FLAG...` writes kernel.so, or kernel.pyd on Windows, into the working directory.

This uses setuptools because torch's `cpp_extension.load` needs ninja, and leaves a lock file
that blocks forever once a build is killed.
"""

import sys
from importlib.util import find_spec
from types import SimpleNamespace

from setuptools import setup

if __name__ == '__main__':
    if find_spec('pkg_resources') is None:  # removed in setuptools 82; torch 2.0 takes `packaging` from it
        import packaging.version

        sys.modules['pkg_resources'] = SimpleNamespace(packaging=packaging)  # type: ignore[assignment]
    from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

    class BuildLibrary(BuildExtension):
        def get_export_symbols(self, extension: object) -> list[str]:
            return []  # torch loads it as a plain library, so it has no PyInit function for Windows to export

    source, *flags = sys.argv[1:]
    if source.endswith('.cu'):
        extension = CUDAExtension('kernel', [source], extra_compile_args={'cxx': [], 'nvcc': flags})
    else:
        extension = CppExtension('kernel', [source], extra_compile_args=flags)
    setup(
        name='kernel',
        ext_modules=[extension],
        cmdclass={'build_ext': BuildLibrary.with_options(use_ninja=False, no_python_abi_suffix=True)},
        script_args=['build_ext', '--build-lib', '.', '--build-temp', 'objects'],
    )
