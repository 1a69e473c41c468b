"""Extracts a user's corrections from a page record."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nask_core.annotations.schema import IGNORE_TEXT, to_size
from nask_core.errors import InputError
from nask_core.results.provenance import PIXEL_FINGERPRINT_PREFIX, CorrectionsOrigin, compute_digest
from nask_core.results.record import IGNORED_KEY, PageRecord
from nask_core.structures.page import Chain, parse_links

RECOGNITION_KEYS = 'rec_texts', 'rec_scores', 'links', 'words'


@dataclass(frozen=True)
class PageCorrections:
    """The regions of a page from an earlier run or an editor, with the values that are fixed.

    Attributes:
        vertices: (n, 2) pixel coordinates for each region.
        scores: A detection score for each region.
        texts: A transcription for each region, or None where it is to be recognized.
        is_detected: Whether the polygons originally came from a detector.
        rec_scores: A recognition score for each region, or None where it is to be computed. Empty if all are.
        candidates: The likeliest texts of each region when it was first recognized. Empty where they are unknown.
        links: Fixed links. A chain of one region keeps that region unlinked.
        linkable_regions: A predicted link is accepted only if it contains one of these indices.
        region_order: Indices of the regions whose reading order is fixed, in that order.
        words: The fixed list of words, or None if it follows from the texts and links. An empty text is joined.
        word_texts: The text of a word that is not in `words`, by its regions. The default joins their texts.
        ignored_polygons: (n, 2) pixel coordinates for each region that is neither an effect nor background.
        custom_fields: The user's own record fields.
        user_edited_keys: The keys of the result that contain a user's work.
        edited_keys: The keys that were edited or added in the file itself, not in an earlier one.
        origin: The file that they were read from.
        base_record: That file if it is a record, and otherwise the record that it was exported from, if known.
        is_export: Whether that file is an editor's.
        is_unedited: Whether that file is as a command wrote it.
        is_stored_record: Whether that file is the record that the result will replace.
        includes_stored_edits: Whether that file has, or deliberately replaces, the edits of that record.
    """

    vertices: list[np.ndarray]
    scores: list[float]
    texts: Sequence[str | None]
    is_detected: bool
    rec_scores: Sequence[float | None] = ()
    candidates: Sequence[list[str]] = ()
    links: tuple[Chain, ...] = ()
    linkable_regions: Collection[int] = ()
    region_order: Sequence[int] = ()
    words: list[dict[str, Any]] | None = None
    word_texts: Mapping[Chain, str] = field(default_factory=dict)
    ignored_polygons: Sequence[np.ndarray] = ()
    custom_fields: dict[str, Any] = field(default_factory=dict)
    user_edited_keys: Collection[str] = ()
    edited_keys: Collection[str] = ()
    origin: CorrectionsOrigin | None = None
    base_record: PageRecord | None = None
    is_export: bool = False
    is_unedited: bool = False
    is_stored_record: bool = False
    includes_stored_edits: bool = False


def check_image_size(stored_size: tuple[float, float] | None, image_size: tuple[int, int]) -> None:
    """Raise `InputError` if a file's `stored_size` differs from `image_size`, both as width and height in pixels."""
    if stored_size is not None and stored_size != image_size:
        stored, actual = (f'{width:.10g} x {height:.10g}' for width, height in (stored_size, image_size))
        raise InputError(f'is for an image of {stored}, and this one is {actual}')


def is_same_image(stored_fingerprints: Collection[str], fingerprint: str) -> bool:
    """Return whether `stored_fingerprints` contains an image's `fingerprint`, or identifies no image at all."""
    has_pixel_fingerprint = any(stored.startswith(PIXEL_FINGERPRINT_PREFIX) for stored in stored_fingerprints)
    return fingerprint in stored_fingerprints or not has_pixel_fingerprint


def check_record_source(record: PageRecord, image_size: tuple[int, int], fingerprint: str) -> None:
    """Raise `InputError` unless `record` fits the image with `image_size` (width, height) and `fingerprint`."""
    check_image_size(to_size(record.content.get('width'), record.content.get('height')), image_size)
    if record.source and not is_same_image([record.source.fingerprint], fingerprint):
        raise InputError(f'is for another image ({record.source.name}); delete its "provenance" to use it anyway')


def is_ignore_text(text: str | None) -> bool:
    """Return whether `text` is `###`, also in the full-width form that a Japanese input method types."""
    return text is not None and text.strip().replace('\uff03', '#') == IGNORE_TEXT


def list_word_regions(words: Sequence[dict[str, Any]]) -> list[int]:
    """Return the region indices of all `words`, in order."""
    return [index for word in words for index in word['regions']]


def extract_corrections(record: PageRecord, keep_predictions: bool = False) -> PageCorrections:
    """Return the regions of `record`, with its edited texts, links and words.

    The unedited ones are fixed too if `keep_predictions`. Otherwise they are left to be predicted again, because the
    polygons or the models may have changed.
    """
    vertices = record.parse_polygons()
    region_count, unchanged_count = len(vertices), _count_unchanged_regions(record)
    user_keys = {key for key in RECOGNITION_KEYS if key in record.user_edited_keys and key in record.content}
    edited_keys = user_keys & record.edited_keys
    texts = [None] * region_count
    if 'rec_texts' in user_keys or keep_predictions:
        texts = record.parse_region_values('rec_texts', str | None, region_count, unchanged_count, None)
    stored_candidates = record.parse_candidates()
    candidates = stored_candidates + [[] for _ in range(region_count - len(stored_candidates))]
    rec_scores = []
    if 'rec_scores' in edited_keys:
        rec_scores = record.parse_region_values('rec_scores', int | float, region_count, unchanged_count, 1.0)
    elif (keep_predictions or stored_candidates) and 'rec_scores' in record.content:
        with suppress(InputError):  # they are stale after a region is deleted
            stored_scores = record.parse_region_values('rec_scores', int | float, region_count, unchanged_count, None)
            edited_regions = _find_edited_texts(record, texts, stored_candidates)
            rec_scores = [
                None if not text else 1.0 if index in edited_regions else score
                for index, (score, text) in enumerate(zip(stored_scores, texts, strict=True))
            ]

    result_keys = {record.polygons_key: 'det_polygons', record.scores_key: 'det_scores', IGNORED_KEY: IGNORED_KEY}
    user_region_keys = {result_keys[key] for key in result_keys if key in record.user_edited_keys and record.source}
    edited_region_keys = {result_keys[key] for key in result_keys if key in record.edited_keys}
    corrections = PageCorrections(
        vertices,
        _extract_scores(record, region_count, unchanged_count),
        [text or None for text in texts],
        is_detected=record.source is not None,
        rec_scores=rec_scores,
        candidates=candidates,
        ignored_polygons=record.parse_ignored_polygons(),
        custom_fields=record.custom_fields,
        user_edited_keys=user_keys | user_region_keys,
        edited_keys=edited_keys | edited_region_keys | record.custom_fields.keys(),
        base_record=record,
        is_unedited=not record.user_edited_keys,
    )
    return _separate_ignored_regions(_add_links_and_words(corrections, record, unchanged_count, keep_predictions))


def _find_edited_texts(record: PageRecord, texts: Sequence[str | None], candidates: Sequence[list[str]]) -> set[int]:
    """Return the indices of the `texts` of `record` that differ from the predictions, which `candidates` start with."""
    if candidates:
        return {index for index, predicted in enumerate(candidates) if predicted and texts[index] != predicted[0]}
    # Otherwise, the words still have the texts that were written.
    words = record.parse_words(len(texts)) if record.is_edited('rec_texts') and not record.is_edited('words') else []
    return {
        index
        for word in words
        if word['text'] != ''.join(texts[index] or '' for index in word['regions'])
        for index in word['regions']
    }


def _add_links_and_words(
    corrections: PageCorrections, record: PageRecord, unchanged_count: int | None, keep_predictions: bool
) -> PageCorrections:
    """Return `corrections` with the links, words and reading order of `record` that remain valid after its edits."""
    region_count, user_keys, edited_keys = (
        len(corrections.vertices),
        corrections.user_edited_keys,
        corrections.edited_keys,
    )
    has_same_count = _count_written_regions(record) == region_count
    has_valid_indices = unchanged_count is not None or (keep_predictions and has_same_count)
    keeps_order = 'words' in user_keys or (keep_predictions and has_valid_indices)
    # A text that was joined from its regions is joined again, so that it follows their edits.
    joined_digests = set(record.joined_word_digests)
    words = [
        {**word, 'text': ''} if compute_digest(word) in joined_digests else word
        for word in (record.parse_words(region_count) if keeps_order else ())
    ]
    if 'links' in edited_keys or ('links' in user_keys and 'words' not in edited_keys):
        links = record.parse_links(region_count)
    elif 'words' in user_keys:
        links = parse_links([word['regions'] for word in words if len(word['regions']) > 1], region_count)
    else:
        links = record.parse_links(region_count) if has_valid_indices else ()
    # If the linking is fixed, only appended regions may get new links.
    is_linking_fixed = keep_predictions or 'links' in user_keys or 'words' in user_keys
    first_appended = region_count if unchanged_count is None else unchanged_count
    has_current_texts = 'rec_texts' in user_keys and 'rec_texts' not in edited_keys
    return replace(
        corrections,
        links=links,
        linkable_regions=range(first_appended if is_linking_fixed else 0, region_count),
        region_order=list_word_regions(words),
        words=words if 'words' in edited_keys or (keeps_order and not record.edited_keys) else None,
        word_texts={tuple(word['regions']): word['text'] for word in words if has_current_texts and word['text']},
    )


def _separate_ignored_regions(corrections: PageCorrections) -> PageCorrections:
    """Return `corrections` with each region whose text or word is `###` moved to `ignored_polygons`."""
    ignored = {index for index, text in enumerate(corrections.texts) if is_ignore_text(text)}
    ignored.update(list_word_regions([word for word in corrections.words or () if is_ignore_text(word['text'])]))
    if not ignored:
        return corrections
    indices = [index for index in range(len(corrections.vertices)) if index not in ignored]
    new_indices = {index: new_index for new_index, index in enumerate(indices)}

    def select_values(values: Sequence) -> list:
        return [values[index] for index in indices] if values else []

    def map_indices(old_indices: Collection[int]) -> Chain:
        return tuple(new_indices[index] for index in old_indices if index in new_indices)

    # A word that loses a fragment gets an empty text, which is then joined from the others.
    words = corrections.words and [
        {**word, 'text': word['text'] * ignored.isdisjoint(word['regions']), 'regions': list(regions)}
        for word in corrections.words
        if (regions := map_indices(word['regions']))
    ]
    return replace(
        corrections,
        vertices=select_values(corrections.vertices),
        scores=select_values(corrections.scores),
        texts=select_values(corrections.texts),
        rec_scores=select_values(corrections.rec_scores),
        candidates=select_values(corrections.candidates),
        links=tuple(filter(None, map(map_indices, corrections.links))),
        linkable_regions=map_indices(corrections.linkable_regions),
        region_order=map_indices(corrections.region_order),
        words=words,
        word_texts={
            map_indices(chain): text for chain, text in corrections.word_texts.items() if ignored.isdisjoint(chain)
        },
        ignored_polygons=[*corrections.ignored_polygons, *(corrections.vertices[index] for index in sorted(ignored))],
        user_edited_keys={*corrections.user_edited_keys, IGNORED_KEY},
    )


def _count_written_regions(record: PageRecord) -> int | None:
    """Return how many regions the command wrote, according to a list that is unedited, or None if there is none."""
    lists = (record.content[key] for key in ('rec_scores', record.scores_key, 'rec_texts') if not record.is_edited(key))
    return next((len(values) for values in lists if isinstance(values, list)), None)


def _count_unchanged_regions(record: PageRecord) -> int | None:
    """Return how many polygons the command wrote, or None unless they are unchanged and precede any new ones."""
    key = record.polygons_key
    region_lists = (record.content.get(name) for name in (key, 'det_scores', 'scores', 'rec_scores', 'rec_texts'))
    counts = sorted({len(values) for values in region_lists if isinstance(values, list)}, reverse=True)
    polygons, digest = record.content[key], record.written_digests.get(key)
    return next((min(count, len(polygons)) for count in counts if compute_digest(polygons[:count]) == digest), None)


def _extract_scores(record: PageRecord, region_count: int, unchanged_count: int | None) -> list[float]:
    """Return a score for each region: 1 for a user's region, and for all if the scores no longer match the polygons."""
    key = record.scores_key
    is_stale = key in record.content and not record.is_edited(key) and unchanged_count is None
    if key not in record.content or (is_stale and len(record.content[key]) != region_count):
        return [1.0] * region_count
    try:
        return record.parse_region_values(key, int | float, region_count, unchanged_count, 1.0)
    except InputError as error:
        raise InputError('needs one score for each polygon, or none') from error
