"""A fake `ComicPipeline` and tiny pages, on which the commands run in milliseconds; and accessors for their files."""

import csv
import json
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from nask_cli import coo_command, nask_command
from nask_core.detection import backend
from nask_core.results.exporters.report import VIEWER_DATA_PATTERN
from nask_core.structures.comic_result import ComicResult
from nask_core.structures.page import Page
from nask_core.structures.recognition import RecognitionResult

PAGE_SIZE = 120, 40
TEXT_BY_LEFT = {90: 'ド', 65: 'ン', 35: 'ザワ', 5: 'ゴロ'}  # by the region's minimum x
ALTERNATIVES_BY_LEFT = {90: (('ト', 0.2),), 5: (('コロ', 0.2), ('ゴン', 0.01))}
PREDICTED_WORDS = ['ドン', 'ザワ', 'ゴロ']


def make_polygon(left):
    """Return a (5, 2) polygon of 20 x 20 pixels whose minimum x is `left`."""
    return np.array([[0, 10.5], [9.25, 8], [20, 11], [19.5, 28], [1, 27]]) + np.array([left, 0])


@dataclass(frozen=True)
class FakePipeline:
    """Predicts the regions of `TEXT_BY_LEFT` on every page, and links `ド` to `ン`."""

    left_to_right: bool = False
    workers = 1

    def predict_page(self, image):
        """Return the `ComicResult` for `image`."""
        polygons = tuple(map(make_polygon, sorted(TEXT_BY_LEFT)))
        results = self.recognize_regions(image, polygons, True)
        page = Page(polygons, tuple(result.text for result in results), image.shape[1::-1])
        page = replace(page, links=self.link_page(page))
        words = [page.to_word(chain) for chain in self.sort_words(page, page.links, image)]
        return ComicResult(
            page, [0.5, 0.6, 0.7, 0.8], [result.score for result in results], words, recognitions=results
        )

    def orient_to_page(self, image, vertices):
        """Return this pipeline, since every page is upright."""
        return self

    def normalize_image(self, image):
        """Return `image`."""
        return image

    def recognize_regions(self, image, vertices, is_detected):
        """Return the text of the nearest predicted region for each of `vertices`."""
        lefts = (min(TEXT_BY_LEFT, key=lambda left: abs(left - polygon[:, 0].min())) for polygon in vertices)
        return [RecognitionResult(TEXT_BY_LEFT[left], 0.75, 1, ALTERNATIVES_BY_LEFT.get(left, ())) for left in lefts]

    def link_page(self, page):
        """Return the link from `ド` to `ン`, if `page` has both."""
        return ((page.texts.index('ド'), page.texts.index('ン')),) if {'ド', 'ン'} <= set(page.texts) else ()

    def sort_words(self, page, links, image):
        """Return the words that `links` form on `page`, sorted by x whatever `image` shows."""
        chains = page.get_word_chains(links)
        return sorted(chains, key=lambda chain: page.polygons[chain[0]][:, 0].min(), reverse=not self.left_to_right)


def install_fake_models(monkeypatch):
    """Use `monkeypatch` to make `coo read` run `FakePipeline`, with a stroke masker that fills one row."""
    for target in (
        'nask_core.comics.reader.build_detection_backend',
        'nask_core.comics.reader.build_recognition_backend',
        'nask_core.comics.reader.build_linking_backend',
        'nask_core.comics.reader.PageDetector',
        'nask_core.comics.recognition.backend.build_recognition_backend',
    ):
        monkeypatch.setattr(target, lambda *_, **__: 'fake')
    build_backend = backend.build_detection_backend
    monkeypatch.setattr(
        backend,
        'build_detection_backend',
        lambda model, *args, **kwargs: 'fake' if model == 'nask-comic' else build_backend(model, *args, **kwargs),
    )
    monkeypatch.setattr('nask_core.comics.reader.ComicPipeline', lambda *arguments: FakePipeline(arguments[-1]))
    stroke_mask = np.zeros(PAGE_SIZE[::-1], np.uint8)
    stroke_mask[20] = 255
    monkeypatch.setattr('nask_core.comics.masks.StrokeMasker', lambda: lambda *_: stroke_mask)
    monkeypatch.setattr('nask_core.results.exporters.report.FONT_PATH', Path(__file__))  # the real font is large


def run_command(command_line):
    """Run `command_line`, which starts with `coo` or `nask`, in this process and return its exit status."""
    program, *arguments = command_line.split()
    return {'nask': nask_command, 'coo': coo_command}[program].main(arguments)


def write_page(path, seed):
    """Write an image of `PAGE_SIZE` to `path`, with pixels that differ for each `seed`, and return it."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = np.random.default_rng(seed).integers(200, 256, (*PAGE_SIZE[::-1], 3), np.uint8)
    cv2.imwrite(str(path), image)
    return image


def paint_image(path):
    """Change pixels of the image at `path` as an editor would, and return the file's new content."""
    image = cv2.imread(str(path))
    image[:4, :4] = 255 - image[:4, :4] // 2
    cv2.imwrite(str(path), image)
    return Path(path).read_bytes()


def read_json(path):
    """Return the JSON value in the file at `path`."""
    return json.loads(Path(path).read_bytes())


def edit_json(path, **changes):
    """Apply `changes` to the file at `path` (None deletes a key), with a BOM and CRLF as a Windows editor saves it."""
    content = {key: value for key, value in {**read_json(path), **changes}.items() if changes.get(key, 0) is not None}
    Path(path).write_text(json.dumps(content, indent=2, ensure_ascii=False), 'utf-8-sig', newline='\r\n')
    return content


def replace_text(path, old_text, new_text):
    """Replace `old_text` with `new_text` in the record or the LabelMe file at `path`."""
    content = read_json(path)
    if 'shapes' in content:
        edit_json(
            path,
            shapes=[
                {**shape, 'label': new_text} if shape['label'] == old_text else shape for shape in content['shapes']
            ],
        )
    else:
        edit_json(path, rec_texts=[new_text if text == old_text else text for text in content['rec_texts']])


def read_table(directory='results', file_name='effects.csv'):
    """Return the rows of the table `file_name` in `directory` as dicts."""
    with Path(directory, file_name).open(encoding='utf-8-sig', newline='') as file:
        return list(csv.DictReader(file))


def save_table(rows, encoding='utf-8-sig', delimiter=',', line_end='\r\n'):
    """Write the dicts `rows` to `effects.csv` as a spreadsheet does, with `encoding`, `delimiter` and `line_end`."""
    with Path('results/effects.csv').open('w', encoding=encoding, errors='replace', newline='') as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter, lineterminator=line_end)
        writer.writeheader()
        writer.writerows(rows)


def list_words(page_name=None, directory='results'):
    """Return the texts in the `effects.csv` of `directory`, for all pages or only `page_name`."""
    return [row['text'] for row in read_table(directory) if page_name in (None, row['page'])]


def read_viewer_data(directory='results'):
    """Return the pages in the `index.html` of `directory`."""
    return json.loads(VIEWER_DATA_PATTERN.search(Path(directory, 'index.html').read_bytes())[0])


def read_files(directory='results'):
    """Return the content of each file under `directory`, except the lock, by relative path."""
    paths = (path for path in Path(directory).rglob('*') if path.is_file() and path.suffix != '.lock')
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
