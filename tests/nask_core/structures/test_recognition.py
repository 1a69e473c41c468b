"""Tests of `RecognitionResult`."""

import pytest

from nask_core.structures.recognition import RecognitionResult


@pytest.mark.parametrize('typed_text', ['ガタ~!', 'ｶﾞﾀ~!', 'ガタ～！', 'ガタ\N{WAVE DASH}！'])
def test_word_prior_ignores_character_width(typed_text):
    result = RecognitionResult('カタ~!', 0.5, 1, (('ガタ~!', 0.3),))
    assert result.apply_word_prior({typed_text: 1}).text == 'ガタ~!'
