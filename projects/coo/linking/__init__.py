"""Linkers, which join the fragments of a split sound effect."""

from coo.linking.base import BaseLinker, FitLinkerHook
from coo.linking.distance_rule import DistanceLinker
from coo.linking.m4c import M4CLinker
from coo.linking.pairwise import PairLinker

__all__ = ['BaseLinker', 'DistanceLinker', 'FitLinkerHook', 'M4CLinker', 'PairLinker']
