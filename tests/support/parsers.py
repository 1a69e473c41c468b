"""Every parser of users' files, each with valid samples to mutate. A parser may raise only `InputError`.

Run as a program, this is a coverage-guided fuzzer: python tests/support/parsers.py NAME -max_total_time=120
"""

import io
import json
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from annotation_files import (
    BOX_FILES,
    WORD,
    build_annotation_files,
    build_coco_file,
    build_label_studio_task,
    join_coordinates,
    to_label_studio_minimal,
    to_spreadsheet,
)
from nask_core.annotations.formats.format_detection import detect_row_format
from nask_core.annotations.formats.row_formats import parse_rows
from nask_core.annotations.parsing import parse_file
from nask_core.errors import InputError
from nask_core.io.inputs import list_sources
from nask_core.results.record import load_record


def check_annotation_parser(suffix, content):
    parsed = parse_file(content, suffix)
    for image in parsed if isinstance(parsed, tuple) else [parse_rows(parsed, detect_row_format(['a.txt'], parsed))]:
        assert image.size is None or all(0 < side < 1e9 for side in image.size)
        assert np.isfinite(image.regions.scores).all()
        assert all(polygon.shape[1:] == (2,) and np.isfinite(polygon).all() for polygon in image.regions.polygons)


def check_image_decoder(content):
    for source in list_sources(content, 0)[:4]:
        assert not source.name.is_absolute() and '..' not in source.name.parts
        image = source.read()
        assert (image.dtype, image.ndim, image.shape[2]) == (np.uint8, 3, 3)


def check_page_parser(content):
    from nask_core.results.corrections import check_record_source, extract_corrections

    record = load_record(io.BytesIO(content))
    json.dumps(record.to_json(), allow_nan=False)
    check_record_source(record, (200, 100), 'pixels-1')
    corrections = extract_corrections(record)
    assert len(corrections.vertices) == len(corrections.scores) == len(record.to_page().texts)


def check_book_parser(content):
    from nask_core.results.page_sources import list_pages

    with tempfile.TemporaryDirectory() as directory:
        Path(directory, 'a.xml').write_bytes(content)
        for source in list_pages(Path(directory, 'a.xml'), 0, None, ()):
            assert all(np.isfinite(polygon).all() for polygon in source.read()[1].polygons)


def check_comic_parser(content):
    from nask_core.evaluation.comic_files import parse_comic_file

    for page in parse_comic_file(content, '.xml' if content.startswith(b'<') else '.json'):
        assert all(0 <= index < len(page.regions.polygons) for link in getattr(page, 'links', ()) for index in link)


def _encode_image(image_format, frame_count=1, **options):
    first_frame, *other_frames = [Image.new('RGB', (6, 4), 'red')] * frame_count
    file = io.BytesIO()
    first_frame.save(
        file, image_format, **options, **({'save_all': True, 'append_images': other_frames} if other_frames else {})
    )
    return file.getvalue()


def _build_archive():
    file = io.BytesIO()
    with zipfile.ZipFile(file, 'w', zipfile.ZIP_DEFLATED) as archive:
        for name in ('a/1.png', '頁.png'):
            archive.writestr(zipfile.ZipInfo(name), _encode_image('PNG'), zipfile.ZIP_DEFLATED)
    return file.getvalue()


def _build_annotation_samples():
    box = {'x': 1, 'y': 2, 'width': 3, 'height': 4, 'rotation': 5}
    task = build_label_studio_task([{'box': box, 'text': {'text': ['A']}}])
    files = [*build_annotation_files('1,000').values(), *BOX_FILES.values()]
    files += [
        ('a.txt', to_spreadsheet([[*np.ravel(WORD), '12,90']], ';')),
        ('a.txt', join_coordinates([[5, 5], [40, 40], *[[index, index % 3] for index in range(14)]])),
        ('a.xml', '<annotations><image name="a"><mask rle="1,2,1" left="0" top="0" width="2" height="2"/></image>'
         '</annotations>'),
        build_coco_file(bezier_pts=list(range(16)), rec=[33, 96]),
        build_coco_file(segmentation={'counts': '253000', 'size': [8, 8]}),
        build_coco_file(bbox=[1, 2, 3, 4], attributes={'rotation': 5}),
        build_coco_file(bbox=[1, 2, 3, 4], textAttribute='A', metadata={'name': ['B']}),
        ('a.json', json.dumps([to_label_studio_minimal(task)])),
        ('a.json', json.dumps({'polygons': [WORD], 'scores': [0.5], 'width': 9, 'height': 9})),
    ]  # fmt: skip
    return [
        (Path(name).suffix.replace('.gt', '.txt'), content.encode() if isinstance(content, str) else content)
        for name, content in files
    ]


PAGE = {
    'width': 200,
    'height': 100,
    'det_polygons': [[9, 9, 39, 9, 39, 39], [60, 9, 90, 9, 90, 39]],
    'det_scores': [0.5, 1],
    'rec_texts': ['ド', 'ン'],
    'links': [[0, 1]],
    'words': [{'text': 'ドン', 'regions': [0, 1]}],
    'provenance': {'source': 'a.png', 'fingerprint': 'pixels-1', 'written': {}},
}
LINKED_PAGES = {'data_list': [{'img_path': 'a.png', 'instances': [{'polygon': WORD}] * 2, 'links': [[0, 1]]}]}
BOOK = """<book title="a"><page index="0" width="200" height="100">
<onomatopoeia id="a" x0="9" y0="9" x1="39" y1="9" x2="39" y2="39">ド</onomatopoeia>
<onomatopoeia id="b" x0="60" y0="9" x1="90" y1="9" x2="90" y2="39">ン</onomatopoeia>
<onomatopoeia_link1 id="c" link0="a" link1="b"/></page></book>"""

PARSERS = {
    **{
        suffix[1:]: (
            partial(check_annotation_parser, suffix),
            [content for sample_suffix, content in _build_annotation_samples() if sample_suffix == suffix],
        )
        for suffix in ('.txt', '.json', '.xml', '.mat')
    },
    'image': (
        check_image_decoder,
        [_encode_image(image_format) for image_format in ('PNG', 'JPEG', 'WEBP', 'GIF', 'BMP')],
    ),
    'tiff': (check_image_decoder, [_encode_image('TIFF', 2)]),
    'pdf': (check_image_decoder, [_encode_image('PDF', 2, creationDate=time.gmtime(0), modDate=time.gmtime(0))]),
    'zip': (check_image_decoder, [_build_archive()]),
    'page': (check_page_parser, [json.dumps(PAGE).encode()]),
    'comic': (check_comic_parser, [json.dumps(PAGE).encode(), json.dumps(LINKED_PAGES).encode(), BOOK.encode()]),
    'book': (check_book_parser, [BOOK.encode()]),
}

if __name__ == '__main__':
    import atheris

    parse, samples = PARSERS[sys.argv.pop(1)]
    parse(samples[0])  # triggers its lazy imports, so that they are instrumented

    def run_case(content):
        with suppress(InputError):
            parse(content)

    for module in [module for name, module in sys.modules.items() if name.startswith(('nask_core.', 'coo.'))]:
        for function in vars(module).values():
            if hasattr(function, '__code__') and function.__module__ == module.__name__:
                atheris.instrument_func(function)
    with tempfile.TemporaryDirectory() as corpus:
        for number, sample in enumerate(samples):
            Path(corpus, str(number)).write_bytes(sample)
        atheris.Setup([*sys.argv, corpus], run_case)
        atheris.Fuzz()
