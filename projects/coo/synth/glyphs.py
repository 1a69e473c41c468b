"""Load glyphs as polylines in the unit square: stroke skeletons from three sources, and contours from fonts."""

import gzip
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from xml.etree.ElementTree import ParseError

import cv2
import numpy as np
from defusedxml import ElementTree
from fontTools.svgLib.path import parse_path

from nask_core.synth.fonts import Font, PolylinePen, Polylines
from nask_core.synth.random_generator import RandomGenerator

Skeletons = dict[str, list[Polylines]]  # the variants of each character

SMALL_TO_LARGE_KANA = str.maketrans(
    'ぁぃぅぇぉっゃゅょゎァィゥェォッャュョヮヶ', 'あいうえおつやゆよわアイウエオツヤユヨワケ'
)
VOICED_MARK, SEMI_VOICED_MARK = '\u3099', '\u309a'
MIN_EXTENT = 0.55  # ems; a flat or narrow glyph is not stretched to a square
COMIC_STROKES_PATH = Path(__file__).parents[1] / 'dicts' / 'comic_strokes.txt'
TRACE_SUFFIXES = ('.charcol', '.gz', '.xml')


def normalize_glyph(polylines: Polylines, em_size: float) -> Polylines:
    """Return `polylines` centered in the unit square and stretched to it. `em_size` is in their units."""
    points = np.concatenate(polylines)
    low, high = points.min(0), points.max(0)
    return [(line - (low + high) / 2) / np.maximum(high - low, MIN_EXTENT * em_size) + 0.5 for line in polylines]


def normalize_contours(contours: Polylines, em_size: float) -> Polylines:
    """Return `contours` normalized with `em_size`, largest first, so that filling them in order leaves the holes."""
    if not contours:
        return []
    return sorted(normalize_glyph(contours, em_size), key=lambda contour: -np.ptp(contour, axis=0).prod())


def _make_circle(radius: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 11)
    return 0.5 + radius * np.column_stack([np.cos(angles), np.sin(angles)])


_DASH_X = np.linspace(0, 1, 13)
_DOT = [np.array([[0.48, 0.47], [0.52, 0.53]])]
SYMBOL_SKELETONS: dict[str, Polylines] = {
    '!': [np.array([[0.52, 0], [0.5, 0.68]]), np.array([[0.49, 0.92], [0.49, 0.97]])],
    '・': _DOT,
    '.': _DOT,
    'ー': [np.column_stack([_DASH_X, np.full(13, 0.5)])],
    '~': [np.column_stack([_DASH_X, 0.5 - 0.2 * np.sin(2.6 * np.pi * _DASH_X)])],
    '゛': [np.array([[0.15, 0.1], [0.25, 0.95]]), np.array([[0.75, 0.05], [0.85, 0.9]])],
    '゜': [_make_circle(0.45)],
}


def decompose_character(character: str) -> tuple[str, Polylines] | None:
    """Return the full-size, unvoiced form of `character` and its voicing mark's strokes; None for other diacritics."""
    base, *marks = list(unicodedata.normalize('NFD', character.translate(SMALL_TO_LARGE_KANA)))
    if marks not in ([], [VOICED_MARK], [SEMI_VOICED_MARK]):
        return None
    return base, SYMBOL_SKELETONS['゛' if marks == [VOICED_MARK] else '゜'] if marks else []


@cache
def load_standard_skeleton(character: str) -> Polylines | None:
    """Return the strokes of the unvoiced `character` from `SYMBOL_SKELETONS` or KanjiVG, or None if it has none."""
    if character in SYMBOL_SKELETONS:
        return SYMBOL_SKELETONS[character]
    try:
        path = Path(str(metadata.distribution('kanjivg').locate_file(f'kanji/{ord(character):05x}.svg')))
    except metadata.PackageNotFoundError as error:
        raise ValueError('rendering sound effects requires the stroke data of KanjiVG: pip install kanjivg') from error
    if not path.is_file():
        return None
    pen = PolylinePen()
    for path_data in re.findall(r'\sd="([^"]+)"', path.read_text(encoding='utf-8')):
        parse_path(path_data, pen)
    return normalize_glyph([np.array(polyline) for polyline in pen.polylines], 80)


@cache
def _load_comic_skeletons() -> Skeletons:
    skeletons: Skeletons = {}
    for line in COMIC_STROKES_PATH.read_text(encoding='utf-8').splitlines():
        character, *strokes = line.split()
        if character != '#':
            polylines = [np.array([list(vertex) for vertex in stroke.split('-')], float) for stroke in strokes]
            skeletons.setdefault(character, []).append(normalize_glyph(polylines, 9))
    return skeletons


def read_traces(path: Path) -> Iterator[tuple[str, Polylines]]:
    """Yield each character and its strokes from the Tegaki character collection at `path`, which may be gzipped."""
    try:
        with (gzip.open if path.suffix.lower() == '.gz' else open)(path, 'rb') as file:
            elements = ElementTree.parse(file).iter('character')
        for element in elements:
            strokes = [
                [(point.attrib['x'], point.attrib['y']) for point in stroke] for stroke in element.iter('stroke')
            ]
            if polylines := [np.array(stroke, np.float32) for stroke in strokes if len(stroke) > 1]:
                size = float(np.ptp(np.concatenate(polylines), axis=0).max()) + 1
                # A digitizer records many more points than the path needs.
                simplified = [cv2.approxPolyDP(line, size / 100, False)[:, 0].astype(float) for line in polylines]
                skeleton = [line if len(line) > 1 else np.vstack([line, line + size / 30]) for line in simplified]
                yield element.findtext('utf8', ''), normalize_glyph(skeleton, size)
    except (EOFError, KeyError, OSError, ParseError, ValueError) as error:
        raise ValueError(f'{path}: not a Tegaki character collection: {error}') from error


class GlyphLibrary:
    """Sample stroke skeletons from KanjiVG, the angular comic variants, and Tegaki files in `trace_directories`."""

    def __init__(self, trace_directories: Iterable[str | os.PathLike] = ()) -> None:
        self.traced_skeletons: Skeletons = {}
        for directory in map(Path, trace_directories):
            paths = sorted(path for path in directory.rglob('[!.]*') if path.suffix.lower() in TRACE_SUFFIXES)
            if not paths:
                raise ValueError(f'{directory}: contains no pen trace files')
            for character, skeleton in (trace for path in paths for trace in read_traces(path)):
                self.traced_skeletons.setdefault(character, []).append(skeleton)

    def sample_skeleton(self, character: str, is_angular: bool, rng: RandomGenerator) -> Polylines | None:
        """Return a variant of the unvoiced `character`, sampled with `rng`, or None if none is available.

        `is_angular` raises the probability of a comic variant.
        """
        if rng.sample_bernoulli(0.7 if is_angular else 0.15) and character in _load_comic_skeletons():
            return rng.choice(_load_comic_skeletons()[character])
        if rng.sample_bernoulli(0.45) and character in self.traced_skeletons:
            return rng.choice(self.traced_skeletons[character])
        return load_standard_skeleton(character)


class NormalizedFont(Font):
    """Read glyphs from the font file at `path`, normalized to the unit square."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._normalized_cache: dict[str, Polylines] = {}

    def get_normalized_contours(self, character: str) -> Polylines:
        """Return the contours of the full-size form of `character`, largest first; empty if it has no glyph."""
        if character not in self._normalized_cache:
            contours = self.get_contours(character.translate(SMALL_TO_LARGE_KANA))
            self._normalized_cache[character] = normalize_contours(contours, 0.8)
        return self._normalized_cache[character]
