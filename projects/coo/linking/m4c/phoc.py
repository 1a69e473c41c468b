"""The pyramidal histogram of characters, PHOC (Almazán et al., 2014). Level n splits a text into n bins."""

from collections.abc import Iterator, Mapping

from nask_core.comics.charset import UNKNOWN_TOKEN_ID, Charset

LEVELS = (2, 3, 4, 5)
BIGRAM_LEVEL = 2


def compute_phoc_size(character_count: int, bigram_count: int) -> int:
    """Return the number of bits in a PHOC of `character_count` characters and `bigram_count` bigrams."""
    return character_count * sum(LEVELS) + bigram_count * BIGRAM_LEVEL


def compute_phoc_indices(text: str, charset: Charset, bigram_ranks: Mapping[str, int], bigram_count: int) -> list[int]:
    """Return the sorted indices of the set bits in the PHOC of `text`, skipping characters outside `charset`.

    `bigram_ranks` maps a bigram to an index below `bigram_count`. Each bin of each level has a separate block of
    bits; in the authors' code the blocks overlap.
    """
    characters = ''.join(character for character in text if character in charset.token_ids)
    indices: set[int] = set()
    for position, character in enumerate(characters):
        character_index = charset.token_ids[character] - UNKNOWN_TOKEN_ID - 1
        for depth, level in enumerate(LEVELS):
            bins = _find_covering_bins(position, 1, len(characters), level)
            indices.update((sum(LEVELS[:depth]) + bin_index) * len(charset) + character_index for bin_index in bins)
        if (rank := bigram_ranks.get(characters[position : position + 2])) is not None:
            bins = _find_covering_bins(position, 2, len(characters), BIGRAM_LEVEL)
            indices.update(compute_phoc_size(len(charset), 0) + bin_index * bigram_count + rank for bin_index in bins)
    return sorted(indices)


def _find_covering_bins(start: int, count: int, text_length: int, level: int) -> Iterator[int]:
    """Yield the bins of `level` that cover at least half of the `count` characters from `start`."""
    # Integer arithmetic keeps an overlap of exactly half from being lost to rounding.
    for index in range(level):
        overlap = min((start + count) * level, (index + 1) * text_length) - max(start * level, index * text_length)
        if 2 * overlap >= count * level:
            yield index
