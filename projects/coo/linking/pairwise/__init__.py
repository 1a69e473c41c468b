"""The pairwise linker, the architecture of `coo-linker`."""

from coo.linking.pairwise.linker import PairLinker

__all__ = ['PairLinker']
