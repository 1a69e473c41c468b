"""Measures the alternatives and the word prior, with a simulated user who corrects each title's pages in order."""

import argparse
from collections import Counter
from pathlib import Path

import cv2

from coo.datasets.pages import read_labeled_pages
from nask_core.comics.recognition.backend import build_recognition_backend
from nask_core.comics.recognition.regions import recognize_regions
from nask_core.results.table.rows import MAX_ALTERNATIVES
from nask_core.structures.recognition import RecognitionResult

LabeledResults = list[tuple[str, RecognitionResult]]  # the label and the result of each region of a page


def simulate_user(titles: list[list[LabeledResults]], checks_words: bool) -> Counter[tuple[bool, bool]]:
    """Return the number of regions of `titles`, by whether they are right without the prior and with it.

    After each page the user corrects its wrong texts, and if `checks_words`, checks the right ones.
    """
    outcomes = Counter[tuple[bool, bool]]()
    for pages in titles:
        word_counts = Counter[str]()
        for page in pages:
            rows = [(label, result.text, result.apply_word_prior(word_counts).text) for label, result in page]
            outcomes.update((text == label, rescored_text == label) for label, text, rescored_text in rows)
            word_counts.update(label for label, _, rescored_text in rows if checks_words or rescored_text != label)
    return outcomes


def main() -> None:
    """Print the figures for the labeled pages on the command line, given their regions."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('labels', type=Path, help="pages in MMOCR's JSON, with texts")
    parser.add_argument('--reader', type=Path, help='a file from nask export')
    arguments = parser.parse_args()
    backend, pages_by_title = build_recognition_backend(arguments.reader), dict[Path, list[LabeledResults]]()
    for page in read_labeled_pages(arguments.labels):
        results = recognize_regions(backend, cv2.imread(str(page.path)), page.effects.polygons)
        pages_by_title.setdefault(page.path.parent, []).append(list(zip(page.effects.texts, results, strict=True)))
    titles = list(pages_by_title.values())
    regions = [region for pages in titles for page in pages for region in page]
    right_count = sum(label == result.text for label, result in regions)
    listed_count = sum(label in result.candidates[: 1 + MAX_ALTERNATIVES] for label, result in regions)
    print(f'Of {len(regions)} regions, {right_count} are right, and {listed_count} with the alternatives.\n')
    print('| The user | Right | Fixed by the prior | Broken by it |\n|---|---|---|---|')
    for name, checks_words in (('Corrects wrong texts', False), ('Also checks right ones', True)):
        outcomes = simulate_user(titles, checks_words)
        fixed_count, broken_count = outcomes[False, True], outcomes[True, False]
        print(f'| {name} | {outcomes[True, True] + fixed_count} | {fixed_count} | {broken_count} |')


if __name__ == '__main__':
    main()
