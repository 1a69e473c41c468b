"""The string hashes behind the linker's lexicon."""

import numpy as np

from nask_core.comics.linking.text_hashes import HashedCounts, hash_texts

TEXTS = ['', '\0', '\0\0', 'a', 'a\0', 'ab', 'ba', 'ドン', '\ud800', '\U0001f600', 'ゴ' * 70]


def test_concatenated_hashes_find_counts_of_concatenated_texts():
    first, second = np.indices((len(TEXTS), len(TEXTS))).reshape(2, -1)
    joined_texts = [f'<{TEXTS[left]}{TEXTS[right]}>' for left, right in zip(first, second, strict=True)]
    counts = {text: index + 1 for index, text in enumerate(joined_texts[::2])}
    hashes = hash_texts(TEXTS)
    actual = HashedCounts(counts).look_up_counts(('<' + hashes[first] + hashes[second] + '>').values)
    assert actual.tolist() == [counts.get(text, 0) for text in joined_texts]


def test_distinct_texts_have_distinct_hashes():
    assert len(set(hash_texts(TEXTS).values)) == len(TEXTS)


def test_empty_table_has_no_counts():
    assert not HashedCounts({}).look_up_counts(hash_texts(TEXTS).values).any()
