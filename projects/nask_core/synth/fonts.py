"""Load fonts as glyph contours, which can be warped before they are rasterized."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from fontTools.pens.basePen import BasePen
from fontTools.ttLib import TTFont, TTLibError

from nask_core.geometry.beziers import compute_bernstein_basis

Polylines = list[np.ndarray]  # each (n, 2)

FONT_SUFFIXES = ('.otf', '.ttc', '.ttf', '.woff')


class PolylinePen(BasePen):
    """Flatten a path into `polylines`. `glyph_set` resolves the components of composite glyphs."""

    CURVE_BASIS = compute_bernstein_basis(5)[1:]  # four segments per curve

    def __init__(self, glyph_set: Any = None) -> None:
        super().__init__(glyph_set)
        self.polylines: list[list[Any]] = []

    def _moveTo(self, point: Any) -> None:
        self.polylines.append([point])

    def _lineTo(self, point: Any) -> None:
        self.polylines[-1].append(point)

    def _curveToOne(self, *points: Any) -> None:
        self.polylines[-1].extend(self.CURVE_BASIS @ np.array([self.polylines[-1][-1], *points]))


class Font:
    """Read glyphs from the font file at `path`. Lengths are in ems, with y down and the origin on the baseline."""

    def __init__(self, path: Path) -> None:
        try:
            logging.getLogger('fontTools.ttLib').setLevel(logging.ERROR)  # it warns about unusual timestamps
            font = TTFont(path, fontNumber=0)
            self.glyph_names = font.getBestCmap() or {}
            self.glyph_set = font.getGlyphSet()
            self.units_per_em = font['head'].unitsPerEm
        except (TTLibError, KeyError) as error:
            raise ValueError(f'{path}: not a valid font file: {error}') from error
        self.path = path
        self._contour_cache: dict[str, Polylines] = {}

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.path,)  # spawned workers reopen the file

    def get_contours(self, character: str) -> Polylines:
        """Return the contours of `character`, or an empty list if the font has no glyph for it."""
        if character not in self._contour_cache:
            pen = PolylinePen(self.glyph_set)
            if glyph_name := self.glyph_names.get(ord(character)):
                self.glyph_set[glyph_name].draw(pen)
            self._contour_cache[character] = [
                np.array(polyline) * (1, -1) / self.units_per_em for polyline in pen.polylines if len(polyline) > 2
            ]
        return self._contour_cache[character]

    def get_advance(self, character: str) -> float:
        """Return the advance width of `character` in ems."""
        return self.glyph_set[self.glyph_names[ord(character)]].width / self.units_per_em


def find_fonts(directories: Iterable[str | os.PathLike]) -> list[Path]:
    """Return the font files under `directories`, recursively. Raise `ValueError` for a directory that has none."""
    font_paths = []
    for directory in map(Path, directories):
        matches = sorted(path for path in directory.rglob('[!.]*') if path.suffix.lower() in FONT_SUFFIXES)
        if not matches:
            raise ValueError(f'{directory}: contains no font files')
        font_paths += matches
    return font_paths
