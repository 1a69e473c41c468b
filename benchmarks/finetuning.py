"""Runs `coo finetune` on each half of one title's labeled pages, and tests it on the other half."""

import argparse
import tempfile
import time
from pathlib import Path

from coo.apis.finetune import evaluate_pages, finetune_models
from coo.datasets.pages import LabeledPage, read_labeled_pages
from nask_core import ComicReader
from nask_core.evaluation.end_to_end import count_word_errors
from nask_core.io.atomic_write import write_json
from nask_core.results.exporters.labelme import to_labelme


def write_corrections(pages: list[LabeledPage], directory: Path) -> None:
    """Write the annotations of `pages` to `directory` as LabelMe files."""
    for page in pages:
        document = to_labelme(
            page.effects, page.effects.get_word_chains(page.effects.links), str(page.path.resolve()), []
        )
        document['shapes'] += [{'label': '###', 'points': polygon.tolist()} for polygon in page.ignored]
        write_json(directory / f'{page.path.stem}.json', document)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('labels', type=Path, help="pages in MMOCR's JSON, with texts and links")
    parser.add_argument('--title', default='tojime_no_siora')
    parser.add_argument('--minutes', type=float, default=7)
    arguments = parser.parse_args()
    pages = [page for page in read_labeled_pages(arguments.labels) if page.path.parent.name == arguments.title]
    halves = {'first': pages[: len(pages) // 2], 'second': pages[len(pages) // 2 :]}
    rows = ['| Corrected half | Words in the other | Wrong before | Wrong after | Minutes |', '|---' * 5 + '|']
    for (name, training_pages), test_pages in zip(halves.items(), reversed(halves.values()), strict=True):
        with tempfile.TemporaryDirectory() as temporary_directory:
            write_corrections(training_pages, Path(temporary_directory, 'corrected'))
            start = time.perf_counter()
            finetune_models(
                Path(temporary_directory, 'corrected'), Path(temporary_directory, 'fine_tuned'), arguments.minutes
            )
            minutes = (time.perf_counter() - start) / 60
            pretrained_counts, fine_tuned_counts = (
                evaluate_pages(ComicReader(model=model), test_pages)
                for model in (None, Path(temporary_directory, 'fine_tuned'))
            )
        error_cells = f'{count_word_errors(pretrained_counts)} | {count_word_errors(fine_tuned_counts)}'
        rows.append(f'| {name} | {pretrained_counts.words} | {error_cells} | {minutes:.1f} |')
    print(*rows, sep='\n')
