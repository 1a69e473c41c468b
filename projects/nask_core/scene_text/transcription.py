"""Recognizes the segments of an image, and resolves their orientation from the recognizer's confidence."""

import unicodedata
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from nask_core.geometry.ribbons import compute_mean_height, expand_ribbon
from nask_core.geometry.text_layout import compute_direction, is_vertical_ribbon, reverse_ribbon
from nask_core.runtime.executor import WORKER_THREAD_PREFIX, is_worker_thread
from nask_core.scene_text.backend import LineRecognizer
from nask_core.scene_text.crops import blur_crop, crop_ribbon, sort_by_direction, stretch_contrast
from nask_core.scene_text.fragments import MAX_CHARACTER_WIDTH, Fragment, fit_box_ribbon
from nask_core.scene_text.hypotheses import (
    HIGH_CONFIDENCE,
    LINE_CONFIDENCE,
    MAX_INVERTED_CONFIDENCE,
    Hypothesis,
    is_upright_column,
    list_long_tokens,
    may_have_short_words,
    needs_line_context,
)
from nask_core.scene_text.line_ribbons import compute_aspect_ratio, compute_length, fit_straight_ribbon, slice_ribbon
from nask_core.scene_text.numbers import is_better_number, is_doubtful_number
from nask_core.scene_text.scripts import is_mostly_cjk
from nask_core.scene_text.segments import END_MARGIN, Segment, isolate_fragments
from nask_core.scene_text.stacked_text import restore_long_vowel_marks, unstack_characters
from nask_core.structures.recognition import LineTranscription

COPY_COUNT = 3
MAX_STRAIGHT_HEIGHT_RATIO = 1.35  # of a phrase's bounding box to its ribbon
MIN_RETRY_CONFIDENCE = 0.7  # another crop does not recover a word with less
LOOSE_HEIGHT_RATIO, LOOSE_END_MARGIN = 1.2, 0.12
ROTATION_PENALTY = 0.08  # the confidence gain that a segment needs to deviate from the image's text direction
DIRECTION_SAMPLE_SIZE = 5
MAX_SKEW_ANGLE = np.radians(35)
MIN_LEVEL_COSINE = 0.7  # of the angle between a segment and the image's text direction
RIGHT, DOWN = 1, 1j
MIN_STACKED_PITCH = 0.7  # in ribbon heights; the letters of a rotated word are closer

CropTransform = Callable[[np.ndarray], np.ndarray]


class SegmentTranscriber:
    """Transcribes the segments of one image.

    Args:
        recognizer: Transcribes each crop.
        image: The (H, W, 3) BGR image.
        threads: The number of segments that are processed concurrently.
    """

    def __init__(self, recognizer: LineRecognizer, image: np.ndarray, threads: int = 1) -> None:
        self.recognizer, self.image, self.threads = recognizer, image, threads
        self._cache: dict[tuple[bytes, CropTransform], LineTranscription] = {}  # by ribbon and transform

    def transcribe_lines(self, segments: Sequence[Segment], text_direction: complex) -> list[Hypothesis]:
        """Return the best hypothesis for each of `segments`, read whole, given the image's `text_direction`."""
        return self._map_concurrently(
            lambda hypothesis: self._select_orientation(self._unstack_column(hypothesis), text_direction),
            self._recognize_segments(segments),
        )

    def transcribe_document(self, segments: Sequence[Segment], text_direction: complex) -> list[Hypothesis]:
        """Return the best hypothesis for each of the `segments` of a document, given its `text_direction`."""

        def refine_hypothesis(hypothesis: Hypothesis) -> Hypothesis:
            hypothesis = self._unstack_column(hypothesis)
            if any(fragment.is_elongated for fragment in hypothesis.segment.fragments):
                hypothesis = self._select_orientation(hypothesis, text_direction)
            return self._retry_number(self._retry_lone_character(hypothesis))

        return self._map_concurrently(refine_hypothesis, self._recognize_segments(segments))

    def transcribe_words(self, segments: Sequence[Segment], text_direction: complex) -> list[Hypothesis]:
        """Return a hypothesis for each detection in `segments`, except where a segment needs to be read whole.

        On a sign, the detector separates words better than the recognizer does, and each gets a tighter crop.
        `text_direction` is the image's.
        """
        detected = [part for segment in segments for part in segment.fragments if part.is_detected]
        initial = self.transcribe_lines(isolate_fragments(detected, text_direction), text_direction)
        words = iter(self._map_concurrently(self._retry_with_variants, initial))
        groups = [(segment, [next(words) for part in segment.fragments if part.is_detected]) for segment in segments]
        merged = self._map_concurrently(lambda group: self._merge_words(group[0], group[1], text_direction), groups)
        return [hypothesis for hypotheses in merged for hypothesis in hypotheses]

    def _merge_words(self, segment: Segment, words: list[Hypothesis], text_direction: complex) -> list[Hypothesis]:
        """Return `words`, the hypotheses for the detections in `segment`, or a better one for the whole segment."""
        if needs_line_context(segment, words):
            (line,) = self.transcribe_lines([segment], text_direction)
            scores = np.concatenate([[], *(word.transcription.scores for word in words)])
            return [line] if line.score >= min(scores.sum() / max(len(scores), 1), LINE_CONFIDENCE) else words
        if not may_have_short_words(segment, words):
            return words
        # The ribbon of a short word is often slanted, and would bend a straight phrase.
        box = fit_box_ribbon(np.concatenate([part.polygon for part in segment.fragments]), text_direction)
        if compute_mean_height(box) < MAX_STRAIGHT_HEIGHT_RATIO * compute_mean_height(segment.ribbon):
            ends = segment.ribbon.mean(0)[[0, -1]]  # these include any undetected ink
            segment = segment._replace(ribbon=fit_box_ribbon(np.vstack([*box, ends]), text_direction))
        (line,) = self._recognize_segments([segment])
        confident_count = sum(len(word.transcription.characters) for word in words if word.score >= LINE_CONFIDENCE)
        is_complete = len(line.transcription.characters) >= confident_count
        is_consistent = is_complete and list_long_tokens([line]) == list_long_tokens(words)
        return [line] if is_consistent and line.score >= HIGH_CONFIDENCE else words

    def _select_orientation(self, default: Hypothesis, text_direction: complex) -> Hypothesis:
        """Return `default`, or a much more confident hypothesis for its fragments in another orientation."""
        fragments, ribbon, _ = default.segment
        min_confidence = MAX_INVERTED_CONFIDENCE if len(fragments) > 1 else HIGH_CONFIDENCE
        if default.score >= min_confidence or not any(fragment.is_detected for fragment in fragments):
            return default
        if len(fragments) > 1:
            segments = [Segment(fragments[::-1], reverse_ribbon(ribbon))]
        else:
            ribbons = sort_by_direction(fragments[0].candidates, text_direction)
            segments = [Segment(fragments, other) for other in ribbons if not np.array_equal(other, ribbon)]
        is_perpendicular = abs((compute_direction(fragments[0].candidates[0]) / text_direction).real) < 0.5
        best, best_score = default, default.score
        for segment in segments:
            if best.score >= LINE_CONFIDENCE:
                break
            (alternative,) = self._recognize_segments([segment])
            is_rotated = (compute_direction(alternative.segment.ribbon) / text_direction).real < MIN_LEVEL_COSINE
            # A lone character resembles one or two others in any orientation.
            min_count = 2 if fragments[0].is_elongated else 3
            if is_rotated and len(alternative.transcription.characters) < min_count:
                continue
            alternative = self._unstack_column(alternative)
            score = alternative.score - ROTATION_PENALTY * (is_rotated and not is_perpendicular)
            if score > best_score:
                best, best_score = alternative, score
        return best

    def _retry_with_variants(self, hypothesis: Hypothesis) -> Hypothesis:
        """Return `hypothesis` or, while it has a doubtful character, a more confident one from another crop."""
        segment = hypothesis.segment
        loose = segment._replace(ribbon=expand_ribbon(segment.ribbon, LOOSE_HEIGHT_RATIO, LOOSE_END_MARGIN))
        for variant, transform in ((segment, stretch_contrast), (loose, np.asarray), (segment, blur_crop)):
            scores = hypothesis.transcription.scores
            is_doubtful = len(scores) > 1 and scores.min() < HIGH_CONFIDENCE and scores.mean() > MIN_RETRY_CONFIDENCE
            if segment.is_column or not is_doubtful:
                break
            (alternative,) = self._recognize_segments([variant], transform)
            if alternative.score > hypothesis.score:
                margin = (compute_length(variant.ribbon) - compute_length(segment.ribbon)) / 2
                positions = alternative.transcription.positions - margin
                hypothesis = Hypothesis(segment, alternative.transcription._replace(positions=positions))
        return hypothesis

    def _retry_number(self, hypothesis: Hypothesis) -> Hypothesis:
        """Return `hypothesis` or, for a doubtful number, a better one from a blurred crop, which joins faded dots."""
        if hypothesis.segment.is_column or not is_doubtful_number(hypothesis.transcription):
            return hypothesis
        (blurred,) = self._recognize_segments([hypothesis.segment], blur_crop)
        return blurred if is_better_number(blurred.transcription, hypothesis.transcription) else hypothesis

    def _retry_lone_character(self, hypothesis: Hypothesis) -> Hypothesis:
        """Return `hypothesis`, or the character on which several adjacent copies of its crop agree.

        The recognizer is trained on lines, and is unreliable on a single sign.
        """
        segment, transcription = hypothesis
        is_lone = len(transcription.characters) < 2 and compute_aspect_ratio(segment.ribbon) < MAX_CHARACTER_WIDTH
        if not is_lone or hypothesis.score >= LINE_CONFIDENCE:
            return hypothesis
        (copies,) = self.recognizer.read_lines([np.tile(self._crop_segment(segment), (1, COPY_COUNT, 1))])
        if copies.characters != copies.characters[:1] * COPY_COUNT or copies.score <= hypothesis.score:
            return hypothesis
        center = np.array([compute_length(segment.ribbon) / 2])
        return Hypothesis(
            segment, LineTranscription(copies.characters[:1], np.array([copies.score]), center, np.empty(0))
        )

    def _unstack_column(self, hypothesis: Hypothesis) -> Hypothesis:
        """Return `hypothesis`, or a better one that treats its segment as a stack of upright letters."""
        segment, transcription = hypothesis
        text, height = ''.join(transcription.characters), compute_mean_height(segment.ribbon)
        length = compute_length(segment.ribbon)
        is_vertical = compute_direction(segment.ribbon).imag > 0.9 and fit_straight_ribbon([segment.ribbon]) is not None
        if not segment.is_column and not is_vertical:
            return hypothesis
        if is_mostly_cjk(unicodedata.normalize('NFKC', text)):
            restored = restore_long_vowel_marks(transcription, self._crop_segment(segment), _compute_crop_span(segment))
            if restored.score >= HIGH_CONFIDENCE:  # PP-OCR is trained on such columns
                return Hypothesis(segment._replace(is_column=True), restored)
        if length < MIN_STACKED_PITCH * height * len(text):
            return hypothesis._replace(segment=segment._replace(is_column=False))
        crop = unstack_characters(
            self._crop_segment(segment), 0 if len(segment.fragments) > 1 and segment.is_column else 1
        )
        if crop is None:
            return hypothesis
        (unstacked,) = self.recognizer.read_lines([crop])
        count = len(unstacked.characters)
        # PP-OCR may transcribe a column of digits as full-width forms, whose confidence is not comparable.
        if count < 2 or unstacked.score < min(hypothesis.score, 1 if text.isascii() else HIGH_CONFIDENCE):
            return hypothesis
        unstacked = unstacked._replace(
            positions=(np.arange(count) + 0.5) / count * length, space_scores=np.zeros(count - 1)
        )
        return Hypothesis(segment._replace(is_column=True), unstacked)

    def estimate_text_direction(self, fragments: Sequence[Fragment]) -> complex:
        """Return the dominant direction of `fragments`: right, down, left or up, rotated by their median skew.

        The shapes of the elongated fragments give the axis, and the transcriptions of the largest give its sign.
        """
        ribbons = [fragment.candidates[0] for fragment in fragments if fragment.is_elongated and fragment.is_detected]
        horizontal = [ribbon for ribbon in ribbons if not is_vertical_ribbon(ribbon)]
        vertical = [ribbon for ribbon in ribbons if is_vertical_ribbon(ribbon)]
        axis, aligned = (DOWN, vertical) if len(vertical) > len(horizontal) else (RIGHT, horizontal)
        aligned = [sort_by_direction([ribbon, reverse_ribbon(ribbon)], axis)[0] for ribbon in aligned]
        skews = np.angle([compute_direction(ribbon) / axis for ribbon in aligned])
        skews = skews[np.abs(skews) < MAX_SKEW_ANGLE]
        rotation = np.exp(1j * np.median(skews)) if len(skews) else 1
        samples = sorted(aligned, key=lambda ribbon: -compute_mean_height(ribbon))[:DIRECTION_SAMPLE_SIZE]
        majority = self._recognize_segments([Segment([], ribbon) for ribbon in samples[: len(samples) // 2 + 1]])
        if axis == RIGHT and all(hypothesis.score >= HIGH_CONFIDENCE for hypothesis in majority):
            return axis * rotation
        forward = self._recognize_segments([Segment([], ribbon) for ribbon in samples])
        if axis == DOWN:
            forward = [self._unstack_column(hypothesis) for hypothesis in forward]
            if 2 * sum(map(is_upright_column, forward)) >= len(forward):
                return RIGHT * rotation
        if 2 * sum(hypothesis.score >= HIGH_CONFIDENCE for hypothesis in forward) > len(samples):
            return axis * rotation
        backward = self._recognize_segments([Segment([], reverse_ribbon(ribbon)) for ribbon in samples])
        gain = sum(hypothesis.score for hypothesis in backward) - sum(hypothesis.score for hypothesis in forward)
        return rotation * (-axis if gain > (axis == RIGHT) * ROTATION_PENALTY * len(samples) else axis)

    def _crop_segment(self, segment: Segment) -> np.ndarray:
        start, stop = _compute_crop_span(segment)
        ribbon = slice_ribbon(segment.ribbon, start, stop, 2 * segment.ribbon.shape[1])
        return crop_ribbon(self.image, ribbon, self.recognizer.crop_height, 0)

    def _recognize_segments(
        self, segments: Sequence[Segment], transform: CropTransform = np.asarray
    ) -> list[Hypothesis]:
        def recognize_batch(batch: Sequence[Segment]) -> None:
            transcriptions = self.recognizer.read_lines([transform(self._crop_segment(segment)) for segment in batch])
            for segment, transcription in zip(batch, transcriptions, strict=True):
                start, stop = _compute_crop_span(segment)
                positions = start + transcription.positions * (stop - start)
                self._cache[segment.ribbon.tobytes(), transform] = transcription._replace(positions=positions)

        pending = [segment for segment in segments if (segment.ribbon.tobytes(), transform) not in self._cache]
        pending.sort(key=lambda segment: -compute_aspect_ratio(segment.ribbon))  # the threads then finish together
        size = self.recognizer.batch_size
        self._map_concurrently(
            recognize_batch, [pending[start : start + size] for start in range(0, len(pending), size)]
        )
        return [Hypothesis(segment, self._cache[segment.ribbon.tobytes(), transform]) for segment in segments]

    def _map_concurrently(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        if self.threads == 1 or len(items) < 2 or is_worker_thread():
            return list(map(function, items))
        with ThreadPoolExecutor(self.threads, WORKER_THREAD_PREFIX) as pool:
            return list(pool.map(function, items))


def _compute_crop_span(segment: Segment) -> tuple[float, float]:
    """Return the arc lengths along the ribbon of `segment` at which its crop starts and stops, in pixels."""
    margin = END_MARGIN * compute_mean_height(segment.ribbon)
    return -margin, compute_length(segment.ribbon) + margin
