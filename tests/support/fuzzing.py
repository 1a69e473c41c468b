"""Seeded mutations of a file's content."""

import os
import random
import re

FRAGMENTS = [*b', \n [ ]] " - . 1e999 nan null [] {} \0 \xff # true < /> &'.split(b' '), b'', b' ', b'9' * 400]
TOKEN_VALUES = [*b'null true NaN 1e999 -1 0 0.5 "" "x" "nan" "-1" [] [[]] [1] {}'.split(), b'9' * 400]
TOKEN_PATTERNS = rb'"[^"]*"', rb'-?[\d.]+', rb'\[[^\[\]]*\]', rb'\{[^{}]*\}'


def _splice_bytes(content, rng):
    for _ in range(rng.randint(1, 4)):
        start, copy_start = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        fragment = rng.choice(
            [rng.choice(FRAGMENTS), content[copy_start : copy_start + rng.randrange(30)], rng.randbytes(1)]
        )
        content[start : start + rng.choice([0, 1, 2, 3, len(fragment), len(fragment), 20])] = fragment


def _replace_token(content, rng):
    """Replace one token of `content`. Unlike most byte mutations, this passes the syntax check."""
    if spans := [token.span() for pattern in TOKEN_PATTERNS for token in re.finditer(pattern, bytes(content))]:
        content[slice(*rng.choice(spans))] = rng.choice(TOKEN_VALUES)


def _flip_bit(content, rng):
    """Flip one bit of `content`, which keeps an archive's offsets valid."""
    content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)


def generate_mutations(original):
    """Yield mutated copies of the bytes `original`: NASK_FUZZ_CASES (default 200) for each kind of mutation."""
    rng = random.Random(0)
    for _ in range(int(os.environ.get('NASK_FUZZ_CASES', 200))):
        for mutate in (_splice_bytes, _replace_token, _flip_bit):
            content = bytearray(original)
            mutate(content, rng)
            yield bytes(content)
