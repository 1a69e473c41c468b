"""Lay out the characters of a sound effect as quads, in the format of `nask_core.geometry.text_layout`."""

import numpy as np

from coo.synth.glyphs import SMALL_TO_LARGE_KANA
from nask_core.geometry.ribbons import fit_ribbons
from nask_core.geometry.text_layout import UNIT_SQUARE, compute_character_quads, is_vertical_ribbon, orient_ribbon
from nask_core.synth.random_generator import RandomGenerator

SYMBOL_ADVANCES = {'・': 0.3, '.': 0.3, '゛': 0.35, '゜': 0.35, '!': 0.5}  # relative to a full-size character
DASHES = 'ー~'
VOICING_MARKS = '゛゜'
LARGE_INITIAL_PROBABILITY = 0.22


def _is_small_kana(character: str) -> bool:
    return character != character.translate(SMALL_TO_LARGE_KANA)


def sample_layout(text: str, ring: np.ndarray, is_angular: bool, rng: RandomGenerator) -> np.ndarray:
    """Return (len(`text`), 4, 2) quads that roughly fill the (n, 2) polygon `ring`, sampled with `rng`.

    `is_angular` selects the taller, tighter and more sheared layout of action comics.
    """
    ribbon = fit_ribbons(ring, 8)[0]
    is_vertical = is_vertical_ribbon(ribbon, min_slope=rng.uniform(0.55, 1))  # diagonal text mostly reads downwards
    ribbon = orient_ribbon(ribbon, is_vertical)
    jitter = rng.sample_log_uniform(0.02, 0.1)
    if rng.sample_bernoulli(0.6 if len(text) < 6 or not set(VOICING_MARKS).isdisjoint(text) else 0.25):
        quads = _fit_to_ring(_lay_out_sequentially(text, ribbon, is_vertical, is_angular, jitter, rng), ring)
    else:
        quads = _lay_out_along_ribbon(text, ribbon, is_vertical, is_angular and rng.sample_bernoulli(0.6), jitter, rng)
    short_sides = np.ptp(quads, axis=1).min(1)
    quads += rng.numpy.normal(0, jitter / 2, quads.shape) * short_sides[:, None, None]
    return _rotate_dashes(quads, text) if is_vertical else quads


def sample_neat_layout(text: str, ring: np.ndarray, rng: RandomGenerator) -> np.ndarray:
    """Return (len(`text`), 4, 2) upright quads in one straight line, about as large as the (n, 2) polygon `ring`.

    They are evenly spaced, as in typesetting or careful handwriting. `rng` samples the spacing and a small tilt.
    """
    width, height = np.ptp(ring, axis=0)
    is_vertical = height > 0.8 * width
    main_axis = np.eye(2)[int(is_vertical)]
    small_scale, gap = rng.uniform(0.55, 0.78), rng.uniform(0.06, 0.35)
    small_offset = np.array([rng.uniform(0, 0.5), 0] if is_vertical else [0, 0.5]) * (1 - small_scale)
    quads, cursor = [], 0.0
    for character in text:
        size = np.full(2, small_scale if _is_small_kana(character) else SYMBOL_ADVANCES.get(character, 1.0))
        size[1] = 1 if character == '!' else size[1]
        center = main_axis * (cursor + size @ main_axis / 2) + small_offset * _is_small_kana(character)
        quads.append(center + (UNIT_SQUARE - 0.5) * size)
        cursor += size @ main_axis + gap
    tilt, stretch = rng.gauss(0, 0.2) * rng.sample_bernoulli(0.4), np.exp(rng.gauss(0, 0.12))
    fitted = _fit_to_ring(np.array(quads) * (stretch, 1) @ np.array([[1, tilt], [-tilt, 1]]), ring)
    return _rotate_dashes(fitted, text) if is_vertical else fitted


def _fit_to_ring(quads: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """Return `quads`, scaled and shifted so that their bounding box has about the area and center of `ring`'s."""
    low, high = quads.min((0, 1)), quads.max((0, 1))
    scale = (np.ptp(ring, axis=0) / (high - low)).prod() ** 0.5 * 0.9
    return (quads - (low + high) / 2) * scale + (ring.min(0) + ring.max(0)) / 2


def _rotate_dashes(quads: np.ndarray, text: str) -> np.ndarray:
    """Return `quads`, with those of the dashes in `text` rotated for vertical writing."""
    is_dash = np.array([character in DASHES for character in text])
    return np.where(is_dash[:, None, None], np.roll(quads, -1, 1), quads)


def _sample_shear(is_angular: bool, rng: RandomGenerator) -> np.ndarray:
    """Return a (2, 2) shear matrix. With `is_angular`, glyphs mostly lean and rise to the right."""
    if is_angular and rng.sample_bernoulli(0.65):
        return np.array([[1, rng.gauss(-0.2, 0.22)], [rng.gauss(-0.15, 0.19), 1]]).clip(-0.6, 1)
    return np.array([[1, rng.gauss(-0.05, 0.12)], [rng.gauss(-0.03, 0.12), 1]])


def _lay_out_along_ribbon(
    text: str, ribbon: np.ndarray, is_vertical: bool, is_angular: bool, jitter: float, rng: RandomGenerator
) -> np.ndarray:
    """Return quads in pixels that fill `ribbon`, following its curvature and its changes of width."""
    small_advance = rng.uniform(0.4, 0.8)
    advances = np.array(
        [SYMBOL_ADVANCES.get(character, small_advance if _is_small_kana(character) else 1) for character in text]
    )
    advances = advances * np.exp(rng.numpy.normal(0, 1.5 * jitter, len(text)))
    quads = compute_character_quads(ribbon, advances.tolist(), is_vertical, upright_weight=rng.uniform(0.5, 1))
    centers = quads.mean(1, keepdims=True)
    offsets = quads - centers

    # Limit each quad's aspect ratio: a polygon that fits the text badly would give unrealistic glyphs.
    sides = np.maximum(np.ptp(offsets, axis=1), 1)
    cross_axis = int(not is_vertical)
    target_sides = np.clip(sides[:, cross_axis], 0.5 * sides[:, 1 - cross_axis], 1.7 * sides[:, 1 - cross_axis])
    is_dash = np.array([character in DASHES for character in text])
    offsets[:, :, cross_axis] *= np.where(is_dash, 0.8, target_sides / sides[:, cross_axis])[:, None]
    shear, fill_ratio = _sample_shear(is_angular, rng), rng.uniform(0.72, 0.98)
    for index, character in enumerate(text):
        scale = np.array([1.0, 1.0])
        if _is_small_kana(character):
            scale[cross_axis] = rng.uniform(0.5, 0.85)
            centers[index, 0, cross_axis] += sides[index, cross_axis] * rng.uniform(-0.05, 0.25)
        distortion = rng.sample_distortion(jitter * (0.3 if is_dash[index] else 1))
        offsets[index] = offsets[index] * scale * fill_ratio @ shear @ distortion
    return centers + offsets + rng.numpy.normal(0, jitter / 2, centers.shape) * sides[:, None]


def _lay_out_sequentially(
    text: str, ribbon: np.ndarray, is_vertical: bool, is_angular: bool, jitter: float, rng: RandomGenerator
) -> np.ndarray:
    """Return quads in units of the first character's width, each positioned relative to the previous quad.

    The spacing is tight or wide, and a small kana is shifted sideways and toward its predecessor.
    """
    main_axis, cross_axis = (1, 0) if is_vertical else (0, 1)
    chord = ribbon[:, -1].mean(0) - ribbon[:, 0].mean(0)
    slope = np.clip(chord[cross_axis] / max(chord[main_axis], 1e-6), -1, 1) + rng.gauss(0, 0.15)
    base_size = np.array([1, np.exp(rng.gauss(0.27, 0.27) if is_angular else rng.gauss(0.05, 0.2))])
    spacing = rng.uniform(1.4, 2.4) if rng.sample_bernoulli(0.08) else rng.uniform(0.88 if is_angular else 1, 1.25)
    growth_rate = np.exp(rng.gauss(-0.14 if is_angular else -0.05, 0.17) / max(len(text) - 1, 1) ** 0.7)
    small_scale, small_shift = rng.uniform(0.33, 0.75), rng.uniform(0, 0.6)
    curvature = rng.gauss(0, 0.3) / len(text)
    shear = _sample_shear(is_angular, rng)
    has_large_initial = len(text) < 7 and rng.sample_bernoulli(LARGE_INITIAL_PROBABILITY)
    initial_scale = rng.sample_log_uniform(1.5, 3.6) if has_large_initial else 1

    quads, cursor, previous_size = [], np.zeros(2), np.zeros(2)
    for index, character in enumerate(text):
        size = base_size * (growth_rate**index if index else initial_scale) * np.exp(rng.gauss(0, 1.3 * jitter))
        full_size, cross_shift, kerning = size.copy(), rng.gauss(0, 1.3 * jitter), 1.0
        if _is_small_kana(character):
            size *= small_scale * np.exp(rng.numpy.normal(0, 0.1, 2))
            if index and not _is_small_kana(text[index - 1]):
                cross_shift, kerning = cross_shift + small_shift, 1 - small_shift * rng.uniform(0, 0.7)
        elif character in DASHES:
            size[main_axis] *= rng.sample_log_uniform(0.8, 3)
            size[cross_axis] *= 0.6
        elif character == '!':
            size[0] *= 0.5
        elif character in SYMBOL_ADVANCES:
            size *= SYMBOL_ADVANCES[character]
        if character in VOICING_MARKS and index:
            position = cursor + previous_size * (0.6, -0.35)
        else:
            # Consecutive exclamation marks advance horizontally, even in vertical text.
            axis = 0 if character == '!' and text[index - 1 : index] == '!' else main_axis
            step = (previous_size[axis] + size[axis]) / 2 * spacing * kerning * bool(index)
            cursor[axis] += step
            cursor[1 - axis] += step * (slope + curvature * index) * (axis == main_axis)
            position, previous_size = cursor + np.eye(2)[cross_axis] * cross_shift * full_size[cross_axis], size
            cursor = (cursor + position) / 2
        matrix = shear @ rng.sample_distortion(jitter * (0.3 if character in DASHES else 1))
        quads.append(position + ((UNIT_SQUARE - 0.5) * size * 0.88) @ matrix)
    return np.array(quads)
