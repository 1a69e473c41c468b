"""Lengthen a sound effect with small vowels, as letterers do for a sustained sound."""

import unicodedata

from nask_core.synth.random_generator import RandomGenerator

MAX_ELONGATED_LENGTH = 10  # characters


def elongate_text(text: str, rng: RandomGenerator) -> str:
    """Return the first one or two kana of `text` with small vowels after them, such as ガァガァァァ for ガン.

    `rng` samples the lengths. A `text` with no such kana is returned unchanged.
    """
    stem = text[: rng.randint(1, 2)]
    script, *words = unicodedata.name(stem[-1], 'UNNAMED CHARACTER').split()
    if script not in ('HIRAGANA', 'KATAKANA') or words[0] != 'LETTER' or words[-1][-1] not in 'AIUEO':
        return text
    vowel = unicodedata.lookup(f'{script} LETTER SMALL {words[-1][-1]}')
    elongated = (stem + vowel) * rng.choice((1, 1, 1, 2, 3)) + vowel * rng.randint(0, 3)
    return (elongated + text[len(stem) :][-1:] * rng.sample_bernoulli(0.5))[:MAX_ELONGATED_LENGTH]
