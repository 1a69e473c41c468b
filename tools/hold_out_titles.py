"""Write a copy of a comic data set's split in which some training titles become validation titles."""

import argparse
import json
import os
from pathlib import Path


def move_titles(source_directory: Path, output_directory: Path, titles: set[str]) -> None:
    """Write the annotation files of `source_directory` to the new `output_directory`, with `titles` in validation.

    The images are not copied: the new files refer to them by relative paths.
    """
    files = {split: json.loads((source_directory / f'textdet_{split}.json').read_bytes()) for split in ('train', 'val')}
    pages: dict[str, list[dict]] = {split: [] for split in files}
    if unknown := titles - {Path(page['img_path']).parent.name for page in files['train']['data_list']}:
        raise SystemExit(f'{source_directory} has no training title named {", ".join(sorted(unknown))}')
    for split, content in files.items():
        for page in content['data_list']:
            path = source_directory.resolve() / page['img_path']
            moved_page = {**page, 'img_path': os.path.relpath(path, output_directory.resolve())}
            pages['val' if path.parent.name in titles else split].append(moved_page)
    output_directory.mkdir(parents=True)
    for split, content in files.items():
        (output_directory / f'textdet_{split}.json').write_text(json.dumps({**content, 'data_list': pages[split]}))


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('source_directory', type=Path, help='has textdet_train.json and textdet_val.json')
    parser.add_argument('output_directory', type=Path, help='must not exist')
    parser.add_argument('titles', nargs='+', help='names of the directories that contain the pages')
    arguments = parser.parse_args()
    move_titles(arguments.source_directory, arguments.output_directory, set(arguments.titles))
