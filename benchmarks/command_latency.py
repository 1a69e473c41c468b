"""Measures the time and peak memory of the entry points that `whole_commands.py` omits, including start-up."""

import argparse
import json
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

from PIL import Image

from timing import measure_command


def link_images(image_paths: list[Path], directory: Path, count: int) -> Path:
    """Create and return `directory` with `count` symbolic links that cycle through `image_paths`."""
    directory.mkdir()
    for number, image_path in enumerate(islice(cycle(image_paths), count)):
        (directory / f'{number}{image_path.suffix}').symlink_to(image_path.resolve())
    return directory


def write_upscaled_image(image_path: Path, output_path: Path, scale_factor: float) -> Path:
    """Write `image_path` resized by `scale_factor` to `output_path`, and return that path."""
    # Use another process, since a child inherits its parent's peak memory.
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_upscale_image, image_path, output_path, scale_factor).result()


def _upscale_image(image_path: Path, output_path: Path, scale_factor: float) -> Path:
    source_image = Image.open(image_path)
    source_image.resize((round(source_image.width * scale_factor), round(source_image.height * scale_factor))).save(
        output_path, quality=90
    )
    return output_path


def build_cases(data_directory: Path, temporary_directory: Path) -> list[tuple[str, str, tuple]]:
    """Return the name, input label and command of each case, with inputs from `data_directory`.

    Derived inputs and all outputs go in `temporary_directory`.
    """
    totaltext, coo, output_arguments = (
        data_directory / 'totaltext',
        data_directory / 'coo',
        ('--out', temporary_directory / 'out'),
    )
    photos = [
        totaltext / entry['img_path']
        for entry in json.loads((totaltext / 'textdet_test.json').read_bytes())['data_list']
    ]
    pages, books = sorted((data_directory / 'manga').rglob('*.jpg')), sorted((coo / 'annotations').glob('*.xml'))
    photo_directory = link_images(photos, temporary_directory / 'photos', 10)
    page_directory, results = link_images(pages, temporary_directory / 'pages', 20), temporary_directory / 'results'
    large_photo = write_upscaled_image(photos[0], temporary_directory / 'a.jpg', 5)
    large_page = write_upscaled_image(pages[0], temporary_directory / 'b.jpg', 5)

    def build_python_command(module: str, name: str, input_path: Path) -> tuple:
        return sys.executable, '-c', f'import {module}; {module}.{name}()({str(input_path)!r})'

    return [
        ('nask --help', 'none', ('nask', '--help')),
        ('nask config', '`nask-fast`', ('nask', 'config', 'nask-fast')),
        ('nask detect', 'a photo at 5 times its sides', ('nask', 'detect', large_photo, *output_arguments)),
        ('NASKInferencer', 'one photo', build_python_command('nask', 'NASKInferencer', photos[0])),
        ('SceneReader', 'one photo', build_python_command('nask_core', 'SceneReader', photos[0])),
        ('nask read', 'one photo', ('nask', 'read', photos[0], *output_arguments)),
        ('nask read', '10 photos', ('nask', 'read', photo_directory, *output_arguments)),
        ('nask score', '40 images', ('nask', 'score', *[data_directory / 'formats' / 'ctw1500_test'] * 2)),
        ('nask score', '1,131 images', ('nask', 'score', *[totaltext / 'textdet_train.json'] * 2)),
        (
            'nask prepare',
            '6 images',
            ('nask', 'prepare', data_directory / 'formats' / 'totaltext_lines', *output_arguments),
        ),
        ('nask prepare', '1,548 images', ('nask', 'prepare', totaltext, *output_arguments)),
        ('nask synth', 'one image', ('nask', 'synth', photo_directory, '--count', 1, *output_arguments)),
        ('nask synth', '100 images', ('nask', 'synth', photo_directory, '--count', 100, *output_arguments)),
        ('nask bench', 'one image', ('nask', 'bench', totaltext, '--limit', 1, *output_arguments)),
        ('nask export', '`nask-fast`', ('nask', 'export', '--out', temporary_directory / 'out' / 'a.onnx')),
        ('coo read', 'a page at 5 times its sides', ('coo', 'read', large_page, *output_arguments)),
        ('coo read', '20 pages', ('coo', 'read', page_directory, '--out', results)),
        ('coo export', 'those pages', ('coo', 'export', results, '--to', 'labelme', *output_arguments)),
        ('ComicReader', 'one page', build_python_command('nask_core', 'ComicReader', pages[0])),
        ('COOInferencer', 'one page', build_python_command('coo', 'COOInferencer', pages[0])),
        ('coo link', 'one book', ('coo', 'link', books[0], *output_arguments)),
        ('coo link', f'{len(books)} books', ('coo', 'link', books[0].parent, *output_arguments)),
        ('LinkInferencer', 'one book', build_python_command('coo', 'LinkInferencer', books[0])),
        ('coo synth', '20 pages', ('coo', 'synth', coo, '--pages', 20, '--out', temporary_directory / 'synthetic')),
        ('coo prepare', 'those pages', ('coo', 'prepare', temporary_directory / 'synthetic', *output_arguments)),
    ]


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path, help='the directory that NASK_TEST_DATA names')
    print('| Entry point | Input | Seconds | Peak MB |\n|---|---|---|---|')
    with tempfile.TemporaryDirectory() as directory:
        for name, input_label, command in build_cases(parser.parse_args().data, Path(directory)):
            statuses = (0, 1) if name == 'coo prepare' else (0,)  # the synthetic dataset has only one split
            seconds, megabytes = measure_command(*command, accepted_statuses=statuses)
            print(f'| `{name}` | {input_label} | {seconds:.2f} | {megabytes:.0f} |', flush=True)
            shutil.rmtree(Path(directory, 'out'), ignore_errors=True)
