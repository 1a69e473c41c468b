"""Rearranges a column of upright characters into a line, for a recognizer that knows only horizontal text."""

from itertools import pairwise

import cv2
import numpy as np

from nask_core.geometry.crops import to_gray
from nask_core.scene_text.scripts import KANA_PATTERN
from nask_core.structures.recognition import LineTranscription

MIN_CHARACTER_HEIGHT = 0.55  # relative to the tallest; a shorter run of ink, such as a dot, joins its neighbor
PADDING_RATIO = 0.12  # around each character, relative to its height
LONG_VOWEL_MARK = '\u30fc'
MIN_MARK_LENGTH, MAX_MARK_THICKNESS = 0.4, 0.17  # relative to the crop's height


def unstack_characters(crop: np.ndarray, min_aspect_ratio: float) -> np.ndarray | None:
    """Return the BGR `crop` with each character rotated clockwise, or None if it has no separate characters.

    `crop` shows a column that is rotated counterclockwise, so that its top is on the left. The result is also None
    if the characters' median height is less than `min_aspect_ratio` times their width, as in a rotated word.
    """
    ink, runs = _find_ink_runs(crop)
    if len(runs) < 2:
        return None
    character_height = np.ptp(runs, axis=1).max()
    spans = [runs[0].tolist()]
    for (_, previous_stop), (start, stop) in pairwise(runs.tolist()):
        is_part = min(stop - start, previous_stop - spans[-1][0]) < MIN_CHARACTER_HEIGHT * character_height
        if is_part and stop - spans[-1][0] <= 1.15 * character_height:
            spans[-1][1] = stop
        else:
            spans.append([start, stop])
    padding = round(PADDING_RATIO * character_height) + 1
    background = np.median(crop[ink == 0], 0).tolist()
    rows = [np.flatnonzero(ink[:, start:stop].any(1)) for start, stop in spans]
    if np.median(np.ptp(spans, axis=1)) < min_aspect_ratio * np.median([np.ptp(ink_rows) + 1 for ink_rows in rows]):
        return None
    cells = []
    for (start, stop), ink_rows in zip(spans, rows, strict=True):
        cell = np.rot90(crop[max(ink_rows[0] - padding, 0) : ink_rows[-1] + padding, max(start - 1, 0) : stop + 1], -1)
        top, remainder = divmod(max(character_height + 4 * padding - len(cell), 0), 2)
        cell = cv2.copyMakeBorder(cell, top, top + remainder + 4, 0, 0, cv2.BORDER_CONSTANT, value=background)
        cells.append(cell[: character_height + 4 * padding])
    line = cv2.copyMakeBorder(np.hstack(cells), 0, 0, padding, padding, cv2.BORDER_CONSTANT, value=background)
    return cv2.resize(line, (max(round(line.shape[1] * len(crop) / len(line)), 1), len(crop)))


def restore_long_vowel_marks(
    transcription: LineTranscription, crop: np.ndarray, span: tuple[float, float]
) -> LineTranscription:
    """Return `transcription` with a long vowel mark for each stroke along the column that follows a kana.

    In a column the mark is a vertical stroke, which PP-OCR omits or transcribes as 1. `crop` is as for
    `unstack_characters`, and `span` has the positions of its two ends, in the unit of `transcription.positions`.
    """
    ink, runs = _find_ink_runs(crop)
    characters, scores, positions, _ = transcription
    entries = list(zip(positions, characters, scores, strict=True))
    for run in runs:
        length, thickness = np.ptp(run) / len(crop), ink[:, slice(*run)].any(1).mean()
        start, stop = np.interp(run, (0, crop.shape[1]), span)
        preceding = [entry for entry in entries if entry[0] < start]
        is_stroke = MIN_MARK_LENGTH < length < 1 and thickness < MAX_MARK_THICKNESS
        if is_stroke and preceding and KANA_PATTERN.match(preceding[-1][1]):
            mark = (start + stop) / 2, LONG_VOWEL_MARK, preceding[-1][2]
            entries = [*preceding, mark, *(entry for entry in entries if entry[0] > stop)]
    if [character for _, character, _ in entries] == characters:
        return transcription
    new_positions, new_characters, new_scores = zip(*entries, strict=True)
    return LineTranscription(
        list(new_characters), np.array(new_scores), np.array(new_positions), np.zeros(len(entries) - 1)
    )


def _find_ink_runs(crop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ink mask of the BGR `crop`, and (N, 2): the start and stop of each run of columns with ink."""
    _, ink = cv2.threshold(to_gray(crop), 0, 1, cv2.THRESH_OTSU)
    if ink[[0, -1]].mean() > 0.5:
        ink = 1 - ink
    ink[ink.mean(1) > 0.95] = 0  # the edge of a sign
    return ink, np.flatnonzero(np.diff(ink.any(0), prepend=False, append=False)).reshape(-1, 2)
