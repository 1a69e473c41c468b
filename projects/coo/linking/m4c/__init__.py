"""M4C-COO, the linker of the COO paper, and its region features."""

from coo.linking.m4c.appearance import PoolAppearance
from coo.linking.m4c.features import AppearanceFeature, FastTextFeature, PHOCFeature
from coo.linking.m4c.linker import M4CLinker

__all__ = ['AppearanceFeature', 'FastTextFeature', 'M4CLinker', 'PHOCFeature', 'PoolAppearance']
