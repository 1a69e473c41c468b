"""Groups words into lines, and sorts the lines in reading order. Directions are x + iy, with y down."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nask_core.geometry.chains import build_chains
from nask_core.geometry.ribbons import compute_mean_height
from nask_core.geometry.text_layout import compute_direction
from nask_core.scene_text.line_ribbons import compute_aspect_ratio, find_links, to_complex
from nask_core.scene_text.scripts import count_cjk_characters, is_mostly_cjk, is_right_to_left
from nask_core.scene_text.words import Word

# Lengths are in text heights.
MAX_GAP = 1.5
MAX_HEIGHT_RATIO = 2.3
MAX_ROW_OFFSET = 0.5
MAX_ROW_HEIGHT_RATIO = 1.8
MAX_ROW_ANGLE = np.radians(12)
MIN_GUTTER_WIDTH = 0.6
MAX_PARAGRAPH_GAP = 3
MIN_PROSE_WIDTH = 5
MIN_PROSE_ROWS = 3


class _Phrase(NamedTuple):
    """Consecutive words that no gutter can separate. Coordinates are in pixels, with the text running along x."""

    word_indices: list[int]
    text: str
    left: float
    right: float
    top: float  # of the central part, so that closely spaced lines are separated by a gap
    bottom: float
    start: complex
    end: complex
    height: float
    is_level: bool  # whether it is straight and parallel to x
    is_column: bool


_Row = list[_Phrase]


def group_lines(words: Sequence[Word], text_direction: complex, is_document: bool) -> list[list[int]]:
    """Return the indices of the `words` in each line, in reading order, given the image's `text_direction`.

    A row with a wide gap is one line if `is_document`, or if there are several such rows, as on a price list.
    """
    if not words:
        return []
    column_directions = [compute_direction(word.ribbon) for word in words if word.is_column]
    if 2 * len(column_directions) > len(words):  # the fragments of a column give a poor estimate of the skew
        text_direction = np.exp(1j * np.angle(sum(column_directions) / 1j))
    phrases = [_build_phrase(words, chain, text_direction) for chain in _chain_words(words, text_direction)]
    rows = list(_sort_block(phrases))
    cells = [
        _split_at_gaps(row, [(phrase.left, phrase.right) for phrase in row], MAX_GAP * row[0].height) for row in rows
    ]
    if not is_document and sum(len(row_cells) > 1 for row_cells in cells) == 1:
        rows = [cell for row, parts in zip(rows, cells, strict=True) for cell in (parts if len(parts) > 1 else [row])]
    lines = [[index for phrase in row for index in phrase.word_indices] for row in rows]
    return [line[::-1] if is_right_to_left(''.join(words[index].text for index in line)) else line for line in lines]


def _is_level(word: Word, text_direction: complex) -> bool:
    """Return whether `word` runs along `text_direction`, with more tolerance for a short word."""
    angle = abs(np.angle(compute_direction(word.ribbon) / text_direction))
    return bool(angle < MAX_ROW_ANGLE * (1 if compute_aspect_ratio(word.ribbon) > 2 else 2))


def _chain_words(words: Sequence[Word], text_direction: complex) -> list[list[int]]:
    """Return the word indices of each phrase. A level line is split at every gap that could be a gutter."""
    links = find_links([word.ribbon for word in words], MAX_GAP, MAX_HEIGHT_RATIO)
    gaps = dict(zip(zip(links.first.tolist(), links.second.tolist(), strict=True), links.gaps, strict=True))
    phrases = []
    for chain in build_chains(links.first, links.second, links.scores, len(words)):
        is_level = all(_is_level(words[index], text_direction) for index in chain)
        phrases.append(chain[:1])
        for pair in pairwise(chain):
            if is_level and gaps[pair] > MIN_GUTTER_WIDTH:
                phrases.append([])
            phrases[-1].append(pair[1])
    return phrases


def _build_phrase(words: Sequence[Word], indices: list[int], text_direction: complex) -> _Phrase:
    members = [words[index] for index in indices]
    chains = to_complex(np.concatenate([word.ribbon for word in members], 1)) / text_direction
    centers = chains.mean(0)
    points = 0.4 * chains + 0.6 * centers
    return _Phrase(
        indices,
        ' '.join(word.text for word in members),
        points.real.min(),
        points.real.max(),
        points.imag.min(),
        points.imag.max(),
        centers[0],
        centers[-1],
        max(float(np.mean([compute_mean_height(word.ribbon) for word in members])), 1e-3),
        all(_is_level(word, text_direction) for word in members),
        all(word.is_column for word in members),
    )


def _sort_block(phrases: list[_Phrase]) -> Iterator[_Row]:
    """Yield the lines of `phrases`: row by row, except that columns of prose are read one after the other."""
    bands = _split_at_gaps(phrases, [(phrase.top, phrase.bottom) for phrase in phrases], 0)
    while bands:
        band_count, columns = _find_prose_columns(bands)
        for column in columns:
            yield from _sort_block(column)
        if not columns:
            yield from _sort_band(bands[0])
        bands = bands[band_count:]


def _split_at_gaps(phrases: list[_Phrase], spans: list[tuple[float, float]], min_gap: float) -> list[list[_Phrase]]:
    """Return `phrases` in groups, in ascending order, whose `spans` are more than `min_gap` pixels apart."""
    groups: list[list[_Phrase]] = []
    group_stop = -np.inf
    for (start, stop), phrase in sorted(zip(spans, phrases, strict=True), key=lambda item: item[0]):
        if start - group_stop > min_gap:
            groups.append([])
        groups[-1].append(phrase)
        group_stop = max(group_stop, stop)
    return groups


def _find_prose_columns(bands: list[list[_Phrase]]) -> tuple[int, list[list[_Phrase]]]:
    """Return the number of leading `bands` that form columns of prose, and those columns; or 1 and no columns."""
    height = float(np.median([phrase.height for phrase in bands[0]]))
    block: list[_Phrase] = []
    candidates: dict[int, tuple[int, list[list[_Phrase]]]] = {}  # the longest run of bands for each strip count
    for band_count, band in enumerate(bands, 1):
        if block and band[0].top - max(phrase.bottom for phrase in block) > MAX_PARAGRAPH_GAP * height:
            break
        block = block + band
        strips = _split_at_gaps(block, [(phrase.left, phrase.right) for phrase in block], MIN_GUTTER_WIDTH * height)
        if len(strips) > 1:
            candidates[len(strips)] = band_count, strips
        elif band_count > 1:
            break
    for band_count, strips in sorted(candidates.values(), key=lambda candidate: -candidate[0]):
        row_counts = [_count_prose_rows(strip) for strip in strips]
        columns = [strips[0]]
        for strip, counts in zip(strips[1:], pairwise(row_counts), strict=True):
            if min(counts) > 0 and max(counts) >= MIN_PROSE_ROWS:
                columns.append(strip)
            else:
                columns[-1] = columns[-1] + strip
        if len(columns) > 1:
            return band_count, columns[::-1] if is_right_to_left(block[0].text) else columns
    return 1, []


def _count_prose_rows(strip: list[_Phrase]) -> int:
    """Return the number of rows in `strip` if it is running text, and 0 if it is a table's column or a label."""
    width = max(phrase.right for phrase in strip) - min(phrase.left for phrase in strip)
    if len(strip) < 2 or width < MIN_PROSE_WIDTH * np.median([phrase.height for phrase in strip]):
        return 0
    rows = _join_rows(strip)
    texts = [' '.join(phrase.text for phrase in row) for row in rows]
    characters = ''.join(texts).replace(' ', '')
    word_count = np.mean([len(text.split()) + count_cjk_characters(text) / 2 for text in texts])
    # In running text, many rows continue a sentence, whereas a table's cells start with a capital or a digit.
    is_continued = np.mean([text[0].isalpha() and not text[0].isupper() for text in texts]) >= 0.25
    is_prose = (
        len(rows) > 1
        and sum(map(str.isalpha, characters)) > 0.7 * len(characters)
        and np.median([row[-1].right - row[0].left for row in rows[:-1]]) > 0.65 * width
        and word_count >= (2 if is_continued else 4)
    )
    return len(rows) if is_prose else 0


def _join_rows(phrases: list[_Phrase]) -> list[_Row]:
    """Return the rows of `phrases` from top to bottom. Level phrases at the same y form one row, at any distance."""
    starts, ends = np.array([(phrase.start, phrase.end) for phrase in phrases]).T
    heights = np.array([phrase.height for phrase in phrases])
    is_level = np.array([phrase.is_level for phrase in phrases])
    max_heights = np.maximum.outer(heights, heights)
    offsets = (starts - ends[:, None]) / max_heights
    first, second = np.nonzero(
        np.outer(is_level, is_level)
        & (starts.real > starts.real[:, None])
        & (offsets.real > -MAX_ROW_OFFSET)
        & (np.abs(offsets.imag) < MAX_ROW_OFFSET)
        & (max_heights < MAX_ROW_HEIGHT_RATIO * np.minimum.outer(heights, heights))
    )
    distances = offsets[first, second].real + 2 * np.abs(offsets[first, second].imag)
    rows = [[phrases[index] for index in chain] for chain in build_chains(first, second, -distances, len(phrases))]
    return sorted(rows, key=lambda row: np.mean([phrase.top + phrase.bottom for phrase in row]))


def _sort_band(band: list[_Phrase]) -> list[_Row]:
    """Return the lines of `band`. Chinese and Japanese columns go from right to left, and others from left to right."""
    columns = [phrase for phrase in band if phrase.is_column]
    horizontal = [phrase for phrase in band if not phrase.is_column]
    rows = _join_rows(horizontal) if horizontal else []
    strips = _split_at_gaps(columns, [(phrase.left, phrase.right) for phrase in columns], 0)
    if is_mostly_cjk(''.join(phrase.text for phrase in columns)):
        strips.reverse()
    top = min((phrase.top for phrase in columns), default=np.inf)
    rows_above = sum(row[0].top < top for row in rows)
    column_lines = [sorted(strip, key=lambda phrase: phrase.top) for strip in strips]
    return rows[:rows_above] + column_lines + rows[rows_above:]
