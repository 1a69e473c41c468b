"""A page as a list of words with their reviews, on which the table's edits are made."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import Any

from nask_core.results.merging import CorrectedResult, apply_edits
from nask_core.results.record import IGNORED_KEY, REVIEWS_KEY, PageRecord
from nask_core.results.reviews.matching import list_word_keys, match_words
from nask_core.results.reviews.review import IGNORED, SHAPE_DELETED, Region, Word, parse_reviewed_words
from nask_core.structures.comic_result import CANDIDATES_KEY

REGION_KEYS = 'det_polygons', 'rec_texts', 'det_scores', 'rec_scores', CANDIDATES_KEY  # in the order of `Region`


class ReviewedPage:
    """The words of `result`, which can be corrected, deleted and restored.

    Attributes:
        words: The page's words, in reading order.
        deleted_words: The reviewed words that have left the page.
        changed_keys: The keys of the result that the methods have changed.
    """

    def __init__(self, result: CorrectedResult) -> None:
        self._content, corrections = result.to_json(), result.corrections
        candidates = result.candidates or [[] for _ in result.texts]
        region_values = result.polygons, result.texts, result.det_scores, result.rec_scores, candidates
        self._regions = [Region(*values) for values in zip(*region_values, strict=True)]
        self._links = [[self._regions[index] for index in link] for link in result.page.links]
        self._word_entries: dict[Word, dict[str, Any]] = {}  # they may have a user's own keys
        has_user_texts = not {'rec_texts', 'words'}.isdisjoint(corrections.user_edited_keys)
        for number, entry in enumerate(result.words, 1):
            # A text that a user gave has a recognition score of 1.
            has_user_score = any(result.rec_scores[index] == 1 for index in entry['regions'])
            is_corrected = has_user_texts and (
                has_user_score or entry['text'] != result.page.join_texts(entry['regions'])
            )
            regions = [self._regions[index] for index in entry['regions']]
            self._word_entries[Word(entry['text'], regions, number, is_corrected=is_corrected)] = entry
        self.words = list(self._word_entries)
        self.deleted_words: list[Word] = []
        self.changed_keys: set[str] = set()

    @classmethod
    def from_record(cls, record: PageRecord) -> 'ReviewedPage':
        """Return the current state of `record`, with its reviews. Raise `InputError` if it is invalid."""
        page = cls(apply_edits(record))
        page.attach_reviews(parse_reviewed_words(record))
        return page

    def attach_reviews(self, reviewed_words: Sequence[Word]) -> None:
        """Give each word its review from `reviewed_words`. Those that the page lacks are added to `deleted_words`."""
        remaining_words = list(reviewed_words)
        # A deleted word is often a duplicate that overlaps a true one, so it needs an exact match.
        for is_exact in (False, True) if reviewed_words else ():
            old_words = [word for word in reviewed_words if bool(word.deletion) == is_exact]
            new_words = [word for word in self.words if word.review is None]
            for old, new in match_words(list_word_keys(old_words), list_word_keys(new_words), is_exact).items():
                new_words[new].review = old_words[old].review
                remaining_words.remove(old_words[old])
        self.deleted_words += [replace(word, deletion=word.deletion or SHAPE_DELETED) for word in remaining_words]

    def set_text(self, word: Word, text: str, is_corrected: bool = True) -> None:
        """Make `text` the text of `word`, divided among its regions. It has a score of 1 if `is_corrected`."""
        fragments = split_text(text, [region.text for region in word.regions])
        for region, fragment in zip(word.regions, fragments, strict=True) if fragments else ():
            if fragment != region.text:
                region.text, region.rec_score = fragment, 1.0 if is_corrected else region.rec_score
                region.candidates = (
                    region.candidates if is_corrected else [*dict.fromkeys([fragment, *region.candidates])]
                )
        word.text, word.is_corrected = text, is_corrected
        self.changed_keys.add('rec_texts' if fragments else 'words')

    def delete_word(self, word: Word, deletion: str) -> None:
        """Move `word` to `deleted_words` with the reason `deletion`, and remove its regions from the page."""
        region_ids = set(map(id, word.regions))
        self.words.remove(word)
        region_ids -= {id(region) for other in self.words for region in other.regions}
        self._regions = [region for region in self._regions if id(region) not in region_ids]
        self._links = [link for link in self._links if region_ids.isdisjoint(map(id, link))]
        word.deletion, word.review = deletion, word.get_review()
        self.deleted_words.append(word)
        self.changed_keys.add('det_polygons')
        if deletion == IGNORED:
            self._set_ignored_polygons(
                [*self._content.get(IGNORED_KEY, []), *(region.polygon for region in word.regions)]
            )

    def restore_word(self, word: Word) -> None:
        """Put `word`, which is one of `deleted_words`, back at its position in the reading order."""
        self.deleted_words.remove(word)
        boxes, ignored_polygons = word.boxes, self._content.get(IGNORED_KEY, [])
        if any(Region(polygon).box in boxes for polygon in ignored_polygons):
            self._set_ignored_polygons([polygon for polygon in ignored_polygons if Region(polygon).box not in boxes])
        word.deletion = None
        self.words.insert(max(word.number - 1, 0), word)
        self._regions += word.regions
        self._links += [word.regions] * (len(word.regions) > 1)
        self.changed_keys.update(['det_polygons', *['rec_texts'] * word.is_corrected])

    def _set_ignored_polygons(self, polygons: list[list[float]]) -> None:
        self._content[IGNORED_KEY] = polygons
        self.changed_keys.add(IGNORED_KEY)

    def list_reviews(self) -> list[dict[str, Any]]:
        """Return the JSON of the words that have a review, including the deleted ones."""
        words = [replace(word, number=number) for number, word in enumerate(self.words, 1)]
        return [word.to_json() for word in (*words, *self.deleted_words) if word.review]

    def to_json(self) -> dict[str, Any]:
        """Return the content of the page's record."""
        content = dict(self._content)
        if self.changed_keys:
            indices = {id(region): index for index, region in enumerate(self._regions)}
            for position, key in enumerate(REGION_KEYS):
                content[key] = [list(vars(region).values())[position] for region in self._regions]
            content['links'] = [[indices[id(region)] for region in link] for link in self._links]
            content['words'] = [
                {
                    **self._word_entries.get(word, {}),
                    'text': word.text,
                    'regions': [indices[id(region)] for region in word.regions],
                }
                for word in self.words
            ]
        content[REVIEWS_KEY] = self.list_reviews()
        return {
            key: value
            for key, value in content.items()
            if key not in (CANDIDATES_KEY, IGNORED_KEY, REVIEWS_KEY) or any(value)
        }

    def to_record(self, record: PageRecord) -> PageRecord:
        """Return `record`, from which the page was built, with the page's changes. Its own edits stay marked."""
        if not self.changed_keys:
            return replace(record, content={**record.content, REVIEWS_KEY: self.list_reviews()})
        if record.source is None:
            return replace(record, content=self.to_json())
        content = self.to_json()
        # A word's text that is not joined from its regions persists only in edited `words`.
        edited_keys = {*record.edited_keys, *record.custom_fields, *self.changed_keys & {'words'}}
        corrected_keys = tuple(sorted({*record.corrected_keys, *self.changed_keys} & content.keys() - edited_keys))
        return replace(
            PageRecord.from_result(content, record.source, edited_keys, corrected_keys), origin=record.origin
        )


def split_text(text: str, fragments: Sequence[str]) -> list[str]:
    """Return `text` divided as the earlier `fragments` of its word were, or an empty list if it is too short."""
    if len(text) < len(fragments):
        return []
    opcodes = SequenceMatcher(None, ''.join(fragments), text).get_opcodes() if len(fragments) > 1 else []
    boundaries = [0]
    for index, old_boundary in enumerate(accumulate(map(len, fragments[:-1])), 1):
        boundary = next(
            (
                new_start + round((old_boundary - start) * (new_stop - new_start) / (stop - start))
                for _, start, stop, new_start, new_stop in opcodes
                if start <= old_boundary < stop
            ),
            len(text),
        )
        boundaries.append(min(max(boundary, boundaries[-1] + 1), len(text) - len(fragments) + index))
    return [text[start:stop] for start, stop in pairwise([*boundaries, len(text)])]
