"""Recognize all regions of a page, in batches."""

from collections.abc import Sequence

import numpy as np

from nask_core.comics.recognition.backend import RecognitionBackend
from nask_core.comics.recognition.region_splitting import split_long_region
from nask_core.structures.recognition import RecognitionResult

REGION_BATCH_SIZE = 32


def recognize_regions(
    backend: RecognitionBackend, image: np.ndarray, polygons: Sequence[np.ndarray]
) -> list[RecognitionResult]:
    """Return the transcription by `backend` of each of the (n, 2) `polygons` in a BGR `image`.

    A long region is also recognized in segments, and the result with the higher score is kept.
    """
    batches = (polygons[start : start + REGION_BATCH_SIZE] for start in range(0, len(polygons), REGION_BATCH_SIZE))
    results = [result for batch in batches for result in backend.recognize_batch(image, batch)]
    for region_index, polygon in enumerate(polygons):
        if backend.max_aspect_ratio and (segments := split_long_region(image, polygon, backend.max_aspect_ratio)):
            whole, joined = (
                results[region_index],
                RecognitionResult.from_segments(backend.recognize_batch(image, segments)),
            )
            presence = (joined if joined.score > whole.score else whole).presence
            results[region_index] = RecognitionResult.from_hypotheses(whole.hypotheses + joined.hypotheses, presence)
    return results
