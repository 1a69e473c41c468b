"""Turns an image and its detector output into words and lines."""

import itertools
import statistics

import numpy as np
import shapely

from nask_core.geometry.crops import to_gray
from nask_core.geometry.polygons import clip_to_image, to_ring, to_shapes
from nask_core.geometry.ribbons import ribbons_to_polygons
from nask_core.scene_text.backend import LineRecognizer, WordRecognizerAdapter
from nask_core.scene_text.documents import complete_fragments, is_document_image, refine_row_direction
from nask_core.scene_text.fragments import collect_fragments
from nask_core.scene_text.hypotheses import HIGH_CONFIDENCE, MAX_SHORT_WORD_LENGTH
from nask_core.scene_text.layout import group_lines
from nask_core.scene_text.line_ribbons import join_ribbons
from nask_core.scene_text.scripts import HOMOGLYPHS, count_cjk_characters
from nask_core.scene_text.segments import chain_fragments, isolate_fragments
from nask_core.scene_text.transcription import SegmentTranscriber
from nask_core.scene_text.words import Word, split_into_words
from nask_core.structures.detections import DetectionOutput
from nask_core.structures.scene_text import SceneText, TextLine

# Selected on Total-Text's validation images and on the development receipts.
DEFAULT_MIN_CONFIDENCE = 0.9
MIN_DOCUMENT_CONFIDENCE = 0.6
LONE_SIGNS = '=', '+'  # the detector misses these, and the recognizer splits its confidence with their homoglyphs
MIN_SIGN_CONFIDENCE = 0.4
CONFIDENCE_BY_SCORE = (0.3, 0.9), (0.98, DEFAULT_MIN_CONFIDENCE)  # in a photo: two scores, and their thresholds
MIN_SHORT_WORD_SCORE, MIN_SHORT_WORD_CONFIDENCE = 0.65, 0.995
MIN_PHRASE_WORDS = 3  # in a photo, a confident phrase of this length supports each of its words
POLYGON_TOLERANCE = 0.25  # pixels


def recognize_scene_text(
    recognizer: LineRecognizer,
    image: np.ndarray,
    output: DetectionOutput,
    min_score: float | None = None,
    min_confidence: float | None = None,
    threads: int = 1,
) -> SceneText:
    """Return the text that `recognizer` finds in the BGR `image`, at the regions and text cells of `output`.

    `min_score`, `min_confidence` and `threads` are as for `SceneReader`.
    """
    # A word recognizer can neither transcribe a whole line nor locate its words.
    reads_lines = not isinstance(recognizer, WordRecognizerAdapter)
    fragments = collect_fragments(output, use_text_map=reads_lines)
    transcriber = SegmentTranscriber(recognizer, image, threads)
    text_direction = transcriber.estimate_text_direction(fragments)
    gray = to_gray(image)
    is_document = reads_lines and is_document_image(gray, fragments, text_direction)
    if is_document:
        text_direction = refine_row_direction(fragments, text_direction)
        fragments = complete_fragments(gray, fragments, text_direction)
    if reads_lines:
        segments = chain_fragments(gray, fragments, text_direction, is_document)
        transcribe = transcriber.transcribe_document if is_document else transcriber.transcribe_words
    else:
        segments, transcribe = isolate_fragments(fragments, text_direction), transcriber.transcribe_lines
    words = [word for hypothesis in transcribe(segments, text_direction) for word in split_into_words(hypothesis)]
    if min_confidence is None and not reads_lines:
        min_confidence = DEFAULT_MIN_CONFIDENCE  # the other thresholds are calibrated for PP-OCR
    words = [
        word
        for word in _replace_lone_homoglyphs(words)
        if word.score >= (min_score or 0)
        and word.confidence >= (_choose_min_confidence(word, is_document) if min_confidence is None else min_confidence)
    ]
    return _build_scene_text(words, text_direction, is_document, output.detections.width, output.detections.height)


def _choose_min_confidence(word: Word, is_document: bool) -> float:
    """Return the default threshold for `word`, which is lower the more other evidence there is that it is text."""
    if is_document:
        if word.text in LONE_SIGNS:
            return MIN_SIGN_CONFIDENCE
        is_supported = word.is_detected or word.segment_confidence >= DEFAULT_MIN_CONFIDENCE
        return MIN_DOCUMENT_CONFIDENCE if is_supported else DEFAULT_MIN_CONFIDENCE
    if word.segment_word_count >= MIN_PHRASE_WORDS and word.segment_confidence >= HIGH_CONFIDENCE:
        return MIN_DOCUMENT_CONFIDENCE
    # Clutter in a photo is often transcribed as one or two characters.
    if len(word.text) + count_cjk_characters(word.text) <= MAX_SHORT_WORD_LENGTH and word.score < MIN_SHORT_WORD_SCORE:
        return MIN_SHORT_WORD_CONFIDENCE
    return float(np.interp(word.score, *CONFIDENCE_BY_SCORE))


def _replace_lone_homoglyphs(words: list[Word]) -> list[Word]:
    """Return `words` with signs in place of the Chinese characters that resemble them, if there is no other Chinese."""
    if len(words) < 2 or any(count_cjk_characters(word.text) > 1 for word in words):
        return words
    return [word._replace(text=HOMOGLYPHS.get(word.text, word.text)) for word in words]


def _build_scene_text(
    words: list[Word], text_direction: complex, is_document: bool, width: int, height: int
) -> SceneText:
    polygons = _clip_shapes(to_shapes([word.polygon for word in words]), width, height)
    words = [word._replace(polygon=np.array(polygon)) for word, polygon in zip(words, polygons, strict=True) if polygon]
    line_words = [[words[index] for index in indices] for indices in group_lines(words, text_direction, is_document)]
    ordered = [word for members in line_words for word in members]
    return SceneText(
        width,
        height,
        [word.polygon.tolist() for word in ordered],
        [word.score for word in ordered],
        [word.text for word in ordered],
        [word.confidence for word in ordered],
        _build_lines(line_words, width, height),
    )


def _build_lines(line_words: list[list[Word]], width: int, height: int) -> list[TextLine]:
    """Return a line for each list in `line_words`, with consecutive word indices, in a `width` x `height` image."""
    shapes = np.empty(len(line_words), object)
    for index, words in enumerate(line_words):
        line_polygon = ribbons_to_polygons(join_ribbons([word.ribbon for word in words]))
        shapes[index] = shapely.union_all(to_shapes([line_polygon, *(word.polygon for word in words)]))
    word_indices = itertools.count()
    return [
        TextLine(
            text=' '.join(word.text for word in words),
            regions=[next(word_indices) for _ in words],
            polygon=polygon,
            confidence=statistics.fmean(word.confidence for word in words for _ in word.text),
        )
        for words, polygon in zip(line_words, _clip_shapes(shapes, width, height), strict=True)
    ]


def _clip_shapes(shapes: np.ndarray, width: int, height: int) -> list[list[float]]:
    """Return each of `shapes` as a valid flat polygon inside the image, or an empty list if it is outside."""
    rings = map(to_ring, clip_to_image(shapes, width, height, POLYGON_TOLERANCE))
    return [[] if ring is None else ring.ravel().tolist() for ring in rings]
