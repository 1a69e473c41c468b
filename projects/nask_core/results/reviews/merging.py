"""Carries a page's reviews, and the table's corrections and deletions, into a new result for that page."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from nask_core.errors import InputError
from nask_core.results.corrections import PageCorrections
from nask_core.results.merging import CorrectedResult, apply_edits
from nask_core.results.record import REVIEWS_KEY, PageRecord
from nask_core.results.reviews.matching import list_word_keys, match_words
from nask_core.results.reviews.review import SHAPE_DELETED, Review, Word, parse_reviewed_words
from nask_core.results.reviews.reviewed_page import ReviewedPage


def fix_reviewed_texts(corrections: PageCorrections, record: PageRecord) -> PageCorrections:
    """Return the `corrections` from `record` with the texts fixed that have a review.

    The other texts and the reading order are predicted again, unless a user has edited them.
    """
    if not record.content.get(REVIEWS_KEY) or 'words' in corrections.user_edited_keys:
        return corrections
    corrections = replace(corrections, words=None, region_order=())
    if 'rec_texts' not in corrections.user_edited_keys:
        with suppress(InputError):  # its texts are stale after a polygon is deleted
            result, words = apply_edits(record), ReviewedPage.from_record(record).words
            indices = {
                index
                for word, entry in zip(words, result.words, strict=True)
                if word.review
                for index in entry['regions']
            }
            return replace(
                corrections,
                texts=[text if index in indices else None for index, text in enumerate(result.texts)],
                rec_scores=[score if index in indices else None for index, score in enumerate(result.rec_scores)],
            )
    return corrections


def merge_reviews(result: CorrectedResult, stored_record: PageRecord | None) -> ReviewedPage:
    """Return `result` with the reviews of the file that it came from, and of the page's `stored_record`.

    If that file changed a word that the table has changed since, the table's value is used and the other becomes a
    conflict. A word that the file changed is not deleted.
    """
    page, corrections = ReviewedPage(result), result.corrections
    base_words = _list_words(corrections.base_record)
    if corrections.is_stored_record or stored_record is None or not stored_record.content.get(REVIEWS_KEY):
        if any(word.review for word in base_words):
            _transfer_reviews(page, base_words, base_words, is_export=corrections.is_export, applies_edits=False)
    else:
        _transfer_reviews(page, _list_words(stored_record), base_words, corrections.is_export, applies_edits=True)
    return page


def has_only_table_edits(record: PageRecord, corrections: PageCorrections) -> bool:
    """Return whether only the table has changed `record` since the file with `corrections` was exported from it."""
    with suppress(InputError):
        if corrections.is_export and corrections.base_record and record.content.get(REVIEWS_KEY):
            result = apply_edits(corrections.base_record)
            page = merge_reviews(replace(result, corrections=replace(result.corrections, is_export=True)), record)
            return list_word_keys(page.words) == list_word_keys(ReviewedPage.from_record(record).words)
    return False


def _list_words(record: PageRecord | None) -> list[Word]:
    """Return the current and the deleted words of `record`, or only its reviewed ones if its other keys disagree."""
    with suppress(InputError):
        if record is not None:
            page = ReviewedPage.from_record(record)
            return page.words + page.deleted_words
    return parse_reviewed_words(record)


def _match_versions(old_words: Sequence[Word], new_words: Sequence[Word]) -> dict[Word, Word]:
    matches = match_words(list_word_keys(old_words), list_word_keys(new_words))
    return {old_words[old]: new_words[new] for old, new in matches.items()}


def _transfer_reviews(
    page: ReviewedPage, old_words: Sequence[Word], base_words: Sequence[Word], is_export: bool, applies_edits: bool
) -> None:
    """Give the words of `page` the reviews of `old_words`, and if `applies_edits`, their edits since `base_words`."""
    new_by_old, base_by_old = _match_versions(old_words, page.words), _match_versions(old_words, base_words)
    for old in old_words:
        if old.review is None:
            continue
        new, base = new_by_old.get(old), base_by_old.get(old)
        if new is None:
            page.deleted_words.append(deleted_word := replace(old, deletion=old.deletion or SHAPE_DELETED))
            base_review = (base and base.review) or Review()
            if not old.deletion and old.review.restore_count > base_review.restore_count:
                page.restore_word(deleted_word)
            continue
        new.review = old.review
        if applies_edits and old.deletion:
            _merge_deletion(page, old, new, base)
        elif applies_edits:
            _merge_text(page, old, new, base, is_export)
    # The file may come from another directory, with reviews of its own.
    for base, new in _match_versions(base_words, page.words).items() if applies_edits else ():
        if new.review is None:
            new.review = base.review
        elif not is_export and base.review and base.review.english not in (None, new.review.english):
            new.review.add_conflict('english', base.review.english or '')


def _merge_deletion(page: ReviewedPage, old: Word, new: Word, base: Word | None) -> None:
    if old.deletion == SHAPE_DELETED or (base is not None and base.deletion):
        return  # the user has drawn it again
    known_texts = [old.text, *old.get_review().replaced_texts, *([base.text] if base else [])]
    if new.boxes == old.boxes and new.text in known_texts:
        if new.text != old.text:
            page.set_text(new, old.text, old.is_corrected)
        page.delete_word(new, old.deletion or '')
    else:
        new.get_review().add_conflict('row', 'deleted')


def _merge_text(page: ReviewedPage, old: Word, new: Word, base: Word | None, is_export: bool) -> None:
    review, base_review = old.get_review(), (base and base.review) or Review()
    replaced_texts = review.replaced_texts[len(base_review.replaced_texts) :]
    is_file_unchanged = base is not None and new.text == base.text and (is_export or not base.is_corrected)
    if new.text == old.text or not (replaced_texts or (is_file_unchanged and not old.is_corrected)):
        return
    if not is_file_unchanged and new.text not in replaced_texts:
        review.add_conflict('text', new.text)
        review.replaced_texts.append(new.text)  # so that the same file raises this conflict only once
    page.set_text(new, old.text, old.is_corrected)
