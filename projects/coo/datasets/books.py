"""Load the books of a split from a local copy of COO and of Manga109's images."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from mmengine.logging import print_log

from nask_core.annotations.formats.coo_xml import AnnotationError, Book, read_book, read_split


def load_books(root: str | os.PathLike, split: str | Sequence[str], image_root: Path | None = None) -> list[Book]:
    """Return the books of one or more `split` names under COO's `root`, sorted by title.

    Books without an annotation file, or without a directory in `image_root`, are skipped with one warning.
    """
    root, splits = Path(root), [split] if isinstance(split, str) else split
    titles = sorted({title for name in splits for title in read_split(root / f'books_{name}.txt')})
    if unsafe_titles := [title for title in titles if Path(title).name != title or title == '..']:
        raise AnnotationError(f'{root}: {unsafe_titles[0]!r} is a path, not the title of a book')
    paths = {title: root / 'annotations' / f'{title}.xml' for title in titles}
    available = [
        title for title in titles if paths[title].is_file() and (not image_root or (image_root / title).is_dir())
    ]
    locations = f'{root / "annotations"}' + (f' or {image_root}' if image_root else '')
    if not available:
        raise FileNotFoundError(f'All {len(titles)} {" and ".join(splits)} books are missing from {locations}.')
    if missing := sorted(set(titles) - set(available)):
        message = f'Skipping {len(missing)} of {len(titles)} books, missing from {locations}: {", ".join(missing)}'
        print_log(message, 'current', logging.WARNING)
    # Image directories are named after the title in the split file, which can differ from the title in the XML.
    return [Book(title, read_book(paths[title]).pages) for title in available]
