import csv
import json
from unittest.mock import Mock

import numpy as np
import pytest
import shapely
from PIL import Image, ImageOps
from pycocotools import mask as coco_masks
from scipy.io import loadmat

from annotation_files import (
    BOX,
    BOX_FILES,
    IGNORED_BOX,
    IMAGE_SIZE,
    REENCODERS,
    WORD,
    build_annotation_files,
    build_coco_file,
    join_coordinates,
    to_spreadsheet,
)
from nask_core.annotations import parsing
from nask_core.annotations.loading import read_annotations, to_absolute_coordinates
from nask_core.geometry.exif_orientation import to_stored_pixels
from shapes import compute_polygon_iou, make_curved_polygon

FORMATS = list(build_annotation_files('A'))


def write_and_parse(directory, name, content, row_format=None):
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    annotation_set = read_annotations(directory, row_format)
    assert not annotation_set.failures
    return annotation_set.images[0].annotations


def summarize_annotations(annotations):
    regions = annotations.regions
    return annotations.format, [polygon.tolist() for polygon in regions.polygons], regions.ignored, regions.texts[0]


@pytest.mark.parametrize(
    'text', ['WORD', '1+1', '12 34', 'a: b', 'a]', "it's", 'a,b,', '154', '1,000', 'café', '看板', 'a\u2028b']
)
@pytest.mark.parametrize('name', FORMATS)
def test_every_format_preserves_text(name, text, tmp_path):
    assert summarize_annotations(write_and_parse(tmp_path, *build_annotation_files(text)[name])) == (
        name,
        [WORD, IGNORED_BOX],
        (False, True),
        text,
    )


@pytest.mark.parametrize('reencoder', REENCODERS)
@pytest.mark.parametrize('name', FORMATS[:-1])
def test_reencoded_file_parses_identically(name, reencoder, tmp_path):
    file_name, content = build_annotation_files('café')[name]
    annotations = write_and_parse(tmp_path, file_name.upper(), REENCODERS[reencoder](content.decode()))
    assert summarize_annotations(annotations) == (name, [WORD, IGNORED_BOX], (False, True), 'café')


@pytest.mark.parametrize('text', ['1,234,567', '7,8,9', '10,000 Cups', '3'])
def test_icdar_row_is_quad_despite_numeric_text(text, tmp_path):
    annotations = write_and_parse(
        tmp_path, 'gt_img_1.txt', f'{join_coordinates(IGNORED_BOX)},{text}\n{join_coordinates(IGNORED_BOX)},###,,\n'
    )
    assert summarize_annotations(annotations) == ('icdar2015', [IGNORED_BOX] * 2, (False, True), text)


def test_curved_polygon_in_icdar_named_file_keeps_all_vertices(tmp_path):
    assert summarize_annotations(
        write_and_parse(tmp_path, 'gt_img_1.txt', f'{join_coordinates(WORD)},A\n{join_coordinates(IGNORED_BOX)},B')
    )[1] == [WORD, IGNORED_BOX]


def test_ctw1500_row_formats_are_detected(tmp_path):
    ring = make_curved_polygon((300, 200), 200, 30, 1, 0.3, point_count=7).round().astype(int)
    annotations = write_and_parse(
        tmp_path, '1.txt', f'{join_coordinates(ring)},####1,2\n{join_coordinates(ring)},#######\n'
    )
    assert summarize_annotations(annotations) == ('ctw1500', [ring.tolist()] * 2, (False, True), '1,2')
    annotations = write_and_parse(tmp_path, '1.txt', join_coordinates([ring.min(0), ring.max(0), *ring - ring.min(0)]))
    assert summarize_annotations(annotations) == ('ctw1500-offsets', [ring.tolist()], (False,), None)
    ring = make_curved_polygon((300, 200), 200, 30, 1, 0.3, point_count=8).round().astype(int)
    assert summarize_annotations(write_and_parse(tmp_path, '1.txt', join_coordinates(ring))) == (
        'polygons',
        [ring.tolist()],
        (False,),
        None,
    )


def test_detection_rows_have_optional_score(tmp_path):
    regions = write_and_parse(
        tmp_path, 'res_1.txt', f'{join_coordinates(WORD)}, 0.25\n{join_coordinates(IGNORED_BOX)}\n', 'detections'
    ).regions
    assert ([polygon.tolist() for polygon in regions.polygons], regions.scores) == ([WORD, IGNORED_BOX], (0.25, 1))


@pytest.mark.parametrize(
    ('name', 'content', 'message'),
    [
        ('a.txt', f'{join_coordinates(WORD)},café'.encode('cp1252'), 'save it as UTF-8'),
        (
            'a.txt',
            f'{join_coordinates(WORD)},A\n\n0 0.5 0.5 0.1 0.1'.encode(),
            'line 3: coordinates must be separated by commas',
        ),
        ('a.txt', b'0.1,0.2,0.5,0.2,0.5,0.3,0.1,0.3,A', 'normalized to [0, 1]'),
        ('a.txt', b'1 2 9 2 9 8 1 8 text 0', 'DOTA'),
        ('a.json', b'[{"id": 1, "data": {}}]', 'no Label Studio task has a submitted annotation'),
        ('a.json', b'{"imgs": {}, "anns": {"1": {"legibility": "legible"}}}', 'COCO-Text JSON is not supported'),
        ('a.json', b'{"polygons": [[1, 2, 3, 4, 5, 6]], "scores": [NaN]}', 'finite'),
        ('a.xml', b'<annotations><track/></annotations>', 'CVAT for video'),
        ('a.txt', b'1,2,3,4,5,1e99,A', 'finite'),
        ('a.txt', b"x: [[1 2 3]], y: [[1 2]], ornt: [u'c'], transcriptions: [u'A']", '3 x values and 2 y'),
        ('a.txt', b'1,2,3,4,5,6,A\n' * 20_001, 'an image may have at most 20000'),
        ('a.txt', b' ' * (2**24 + 1), 'larger than 16 MiB'),
        ('a.xml', b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', 'Forbidden'),
        ('a.xml', b'<annotation><object/></annotation>', 'Pascal VOC'),
        ('a.json', b'[' * 100_000, 'not JSON'),
        ('a.json', b'{"shapes": [{}]}', "'points' is missing"),
        ('a.json', b'{"images": [], "annotations": [{"image_id": 3}]}', "image_id '3', which is not in 'images'"),
        ('a.json', b'{"shapes": [{"points": [1, 2], "shape_type": "Box"}]}', "unknown shape_type 'Box'"),
        ('a.mat', b'MATLAB', 'a.mat'),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_invalid_file_error_names_file_and_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    (failure,) = read_annotations(tmp_path).failures
    assert failure.startswith(str(tmp_path / name))
    assert message in failure


def test_internal_error_is_not_reported_as_input_error(tmp_path, monkeypatch):
    for error in (NameError, KeyError, TypeError, ValueError):
        monkeypatch.setattr(parsing, 'split_rows', Mock(side_effect=error))
        with pytest.raises(error) as raised:
            write_and_parse(tmp_path, 'a.txt', f'{join_coordinates(WORD)},A')
        assert raised.type is error


@pytest.mark.parametrize('reencoder', REENCODERS)
@pytest.mark.parametrize('name', BOX_FILES)
def test_box_formats_parse_same_box(name, reencoder, tmp_path):
    file_name, content = BOX_FILES[name]
    annotations = to_absolute_coordinates(
        write_and_parse(tmp_path, file_name, REENCODERS[reencoder](content)), IMAGE_SIZE
    )
    assert (annotations.format, annotations.regions.polygons[0].tolist()) == (name, BOX)
    assert annotations.regions.ignored == (False, name != 'yolo')
    assert annotations.regions.texts[0] == (None if name in ('yolo', 'msra-td500') else 'A')


@pytest.mark.parametrize('text', ['A', '12,90', 'say "hi"', 'a;b', '154', '看板'])
@pytest.mark.parametrize('quoting', [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])
@pytest.mark.parametrize('separator', ',;\t')
@pytest.mark.parametrize('polygon', [BOX, WORD], ids=['boxes', 'curves'])
def test_spreadsheet_export_parses_identically(polygon, separator, quoting, text, tmp_path):
    rows = [[*np.ravel(polygon).tolist(), text], [*np.ravel(IGNORED_BOX).tolist(), '###']]
    annotations = write_and_parse(tmp_path, 'a.csv', to_spreadsheet(rows, separator, quoting))
    assert summarize_annotations(annotations)[1:] == ([polygon, IGNORED_BOX], (False, True), text)


def test_trailing_separator_is_not_part_of_text(tmp_path):
    assert write_and_parse(
        tmp_path, 'a.txt', f'{join_coordinates(BOX)},Latin ,A,\n{join_coordinates(BOX)},Latin,1,5,\n'
    ).regions.texts == ('A', '1,5')


def test_semicolon_rows_accept_decimal_commas(tmp_path):
    assert summarize_annotations(write_and_parse(tmp_path, 'a.csv', '1,5;2;9,5;2;9,5;8;1,5;8;A'))[1] == [
        [[1.5, 2], [9.5, 2], [9.5, 8], [1.5, 8]]
    ]


@pytest.mark.parametrize('amount', ['12,90', '2,450.75', '3,49 EUR', '1,234,567', '1.234,50'])
def test_sibling_files_disambiguate_currency_amount(amount, tmp_path):
    (tmp_path / 'r2.txt').write_text(f'{join_coordinates(IGNORED_BOX)},TOTAL')
    assert summarize_annotations(write_and_parse(tmp_path, 'r1.txt', f'{join_coordinates(BOX)},{amount}')) == (
        'icdar2015',
        [BOX],
        (False,),
        amount,
    )


def get_rotated_box(degrees):
    return shapely.get_coordinates(shapely.affinity.rotate(shapely.Polygon(BOX), degrees))[:-1]


@pytest.mark.parametrize(
    'file',
    [
        build_coco_file(bbox=[20, 30, 80, 30], segmentation=[], attributes={'rotation': 30}),
        ('a.gt', f'0 0 20 30 80 30 {np.pi / 6}'),
        (
            'a.xml',
            '<annotations><image name="a.jpg"><box xtl="20" ytl="30" xbr="100" ybr="60" rotation="30"/></image>'
            '</annotations>',
        ),
    ],
    ids=['coco', 'msra-td500', 'cvat-xml'],
)
def test_box_rotation_is_applied(file, tmp_path):
    assert write_and_parse(tmp_path, *file).regions.polygons[0] == pytest.approx(get_rotated_box(30), abs=0.01)


def test_bezier_annotation_yields_curve_and_decoded_text(tmp_path):
    control_points = [0, 80, 40, 0, 80, 0, 120, 80, 120, 100, 80, 20, 40, 20, 0, 100]
    regions = write_and_parse(
        tmp_path, *build_coco_file(bezier_pts=control_points, bbox=[0, 20, 120, 80], rec=[33, 50, 35, 96])
    ).regions
    shape = shapely.Polygon(regions.polygons[0])
    assert (shape.area, shape.bounds[1]) == pytest.approx((120 * 20, 20), abs=1)
    assert regions.texts == ('ARC',)


@pytest.mark.parametrize('seed', range(5))
def test_pycocotools_run_length_mask_yields_polygon(seed, tmp_path):
    rng = np.random.default_rng(seed)
    ring = make_curved_polygon((80, 60), 90, 20, rng.uniform(-1, 1), rng.uniform(-3, 3))
    (encoded,) = coco_masks.frPyObjects([ring.ravel().tolist()], *IMAGE_SIZE[::-1])
    mask = {'counts': encoded['counts'].decode(), 'size': encoded['size']}
    regions = write_and_parse(tmp_path, *build_coco_file(segmentation=mask, iscrowd=1, attributes={})).regions
    assert regions.ignored == (False,)
    assert compute_polygon_iou(regions.polygons[0], ring) > 0.92


@pytest.mark.parametrize(
    ('counts', 'message'),
    [
        ('2~', 'not a valid run-length'),
        ('o' * 20, 'not a valid run-length'),
        ('2o', 'truncated'),
        ([60, 5], 'sum to 65'),
        ([-1], 'non-negative'),
    ],
)
def test_malformed_run_lengths_are_rejected(counts, message, tmp_path):
    file_name, content = build_coco_file(segmentation={'counts': counts, 'size': [8, 8]})
    (tmp_path / file_name).write_text(content)
    (failure,) = read_annotations(tmp_path).failures
    assert message in failure


def test_crowd_mask_among_polygons_is_ignored(tmp_path):
    coco = json.loads(build_annotation_files('A')['coco'][1])
    coco['annotations'][1]['segmentation'] = {'counts': [0, 5, 115, 5], 'size': IMAGE_SIZE[::-1]}
    assert write_and_parse(tmp_path, 'a.json', json.dumps(coco)).regions.ignored == (False, True)


@pytest.mark.parametrize('orientation', range(1, 9))
def test_to_stored_pixels_inverts_exif_orientation(orientation):
    stored = Image.new('L', (7, 4))
    stored.putpixel((5, 1), 255)
    stored.getexif()[0x0112] = orientation
    displayed = np.argwhere(np.asarray(ImageOps.exif_transpose(stored)))[:, ::-1] + 0.5
    assert to_stored_pixels(displayed, stored.size, orientation).tolist() == [[5.5, 1.5]]


def test_mat_parser_matches_scipy_on_real_files(real_data):
    images = read_annotations(real_data / 'formats' / 'totaltext_mat').images
    assert len(images) == 5
    for image in images:
        rows, regions = loadmat(image.file.label)['polygt'], image.annotations.regions
        assert [polygon.T.tolist() for polygon in regions.polygons] == [np.vstack(row[[1, 3]]).tolist() for row in rows]
        assert list(regions.texts) == [row[4].item() for row in rows]


def test_only_exact_license_stem_is_skipped(tmp_path):
    (tmp_path / 'LICENSE.txt').write_text('Free.')
    assert write_and_parse(tmp_path, 'license_plate.txt', f'{join_coordinates(WORD)},A').regions.texts == ('A',)
