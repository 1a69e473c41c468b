"""The same two regions in every annotation format."""

import csv
import io
import json

import numpy as np
from scipy.io import savemat

WORD = [[10, 10], [40, 12], [70, 10], [70, 30], [40, 32], [10, 30]]
IGNORED_BOX = [[100, 50], [140, 50], [140, 70], [100, 70]]
IMAGE_SIZE = 160, 120


def join_coordinates(points):
    """Return the coordinates of `points` as one comma-separated string."""
    return ','.join(str(value) for point in points for value in point)


def _format_totaltext_record(points, text):
    xs, ys = (np.array2string(np.array([axis]), max_line_width=16) for axis in zip(*points, strict=True))
    return f"x: {xs}, y: {ys}, ornt: [u'c'], transcriptions: [u{text!r}]\n"


def _build_mat_file(*regions):
    table = np.empty((len(regions), 6), dtype=object)
    for row, (points, text) in zip(table, regions, strict=True):
        row[:] = ['x:', np.int16(points)[None, :, 0], 'y:', np.int16(points)[None, :, 1], text, 'c']
    content = io.BytesIO()
    savemat(content, {'polygt': table})
    return content.getvalue()


def to_label_studio_value(points, **fields):
    """Return the polygon `points` in percent of `IMAGE_SIZE`, as Label Studio stores it, with `fields`."""
    return {'points': (100 * np.divide(points, IMAGE_SIZE)).tolist(), **fields}


LABEL_STUDIO_SIZE = {'original_width': IMAGE_SIZE[0], 'original_height': IMAGE_SIZE[1]}


def build_label_studio_task(regions, url='/data/upload/1/3fa2c9d1-img1.jpg', **annotation):
    """Return a task of the full JSON export. `regions` has, for each region, its values by control name."""
    results = [
        {'id': f'r{index}', 'from_name': name, 'value': value, **LABEL_STUDIO_SIZE}
        for index, region in enumerate(regions)
        for name, value in region.items()
    ]
    return {'id': 1, 'data': {'ocr': url}, 'annotations': [{'id': 1, 'result': results, **annotation}]}


def to_label_studio_minimal(task):
    """Return the JSON-MIN export of the full `task`, which has one annotation."""
    columns = {}
    for result in task['annotations'][0]['result']:
        lines = result['value'].get('text', ())
        value = lines[0] if len(lines) == 1 else {**result['value'], **LABEL_STUDIO_SIZE}
        columns.setdefault(result['from_name'], []).append(value)
    columns = {
        name: values[0] if len(values) == 1 and isinstance(values[0], str) else values
        for name, values in columns.items()
    }
    return {**task['data'], 'id': task['id'], **columns, 'annotator': 1, 'annotation_id': 1}


def build_label_studio_region(points, *lines):
    """Return the values of a polygon with the text `lines`, in Label Studio's OCR template."""
    return {
        'poly': to_label_studio_value(points),
        'label': to_label_studio_value(points, labels=['Text']),
        **({'transcription': to_label_studio_value(points, text=list(lines))} if lines else {}),
    }


def build_annotation_files(text):
    """Return a (file name, content) pair by format, annotating `img1.jpg` with the word `text` and an ignored box."""
    width, height = IMAGE_SIZE
    boxes = ''.join(
        f'<box><label>{transcription}</label><segs>{join_coordinates(points)}</segs></box>'
        for points, transcription in ((WORD, text), (IGNORED_BOX, '###'))
    )
    coco = {
        'images': [{'id': 7, 'file_name': 'photos\\img1.jpg', 'width': width, 'height': height}],
        'annotations': [
            {'image_id': 7, 'segmentation': [np.ravel(WORD).tolist()], 'text': text},
            {'image_id': 7, 'segmentation': [], 'bbox': [100, 50, 40, 20], 'iscrowd': 1},
        ],
    }
    shapes = [
        {'label': text, 'points': WORD},
        {'label': '###', 'points': IGNORED_BOX[2::-2], 'shape_type': 'rectangle'},
    ]
    instances = [{'polygon': np.ravel(WORD).tolist(), 'text': text}, {'polygon': IGNORED_BOX, 'ignore': True}]
    described_shapes = [
        {**shape, 'label': 'text', 'description': text, 'difficult': shape is shapes[1]} for shape in shapes
    ]
    ppocr_regions = [
        {'transcription': text, 'points': WORD},
        {'transcription': 'B', 'points': IGNORED_BOX, 'difficult': True},
    ]
    cvat_shapes = (
        f'<polygon label="text" points="{";".join(join_coordinates([point]) for point in WORD)}">\n'
        f'<attribute name="text">{text}</attribute></polygon>\n'
        '<box label="text" xtl="100" ytl="50" xbr="140" ybr="70"><attribute name="ignore">true</attribute></box>'
    )
    task = build_label_studio_task(
        [build_label_studio_region(WORD, text), build_label_studio_region(IGNORED_BOX, '###')]
    )
    textocr = {
        'imgs': {'7': {'id': '7', 'file_name': 'train/img1.jpg', 'width': width, 'height': height}},
        'imgToAnns': {'7': ['7_0', '7_1']},
        'anns': {
            f'7_{index}': {'image_id': '7', 'points': np.ravel(points).tolist(), 'utf8_string': transcription}
            for index, (points, transcription) in [(1, (IGNORED_BOX, '.')), (0, (WORD, text))]
        },
    }
    files = {
        'label-studio': ('project-1.json', json.dumps([task], indent=1)),
        'textocr': ('TextOCR_0.1.json', json.dumps(textocr)),
        'x-anylabeling': ('img1.json', json.dumps({'shapes': described_shapes, 'imagePath': 'img1.jpg'}, indent=1)),
        'ppocrlabel': ('Label.txt', f'photos/img1.jpg\t{json.dumps(ppocr_regions, ensure_ascii=False)}\n'),
        'cvat-xml': ('annotations.xml', f'<annotations>\n<image name="img1.jpg">{cvat_shapes}</image></annotations>\n'),
        'mmocr-lines': ('labels.txt', json.dumps({**coco['images'][0], 'annotations': coco['annotations']}) + '\n'),
        'lines': ('img1.jpg.txt', f'{join_coordinates(WORD)},{text}\n{join_coordinates(IGNORED_BOX)},###\n'),
        'totaltext': (
            'poly_gt_img1.txt',
            _format_totaltext_record(WORD, text) + _format_totaltext_record(IGNORED_BOX, '#'),
        ),
        'ctw1500-xml': ('img1.xml', f'<Annotations>\n<image file="img1.jpg">{boxes}</image>\n</Annotations>\n'),
        'coco': ('instances.json', json.dumps(coco, indent=1, ensure_ascii=False)),
        'labelme': ('img1.json', json.dumps({'shapes': shapes, 'imageWidth': width, 'imageHeight': height}, indent=1)),
        'mmocr': ('labels.json', json.dumps({'data_list': [{'img_path': 'img1.jpg', 'instances': instances}]})),
    }
    files = {name: (file, content.encode()) for name, (file, content) in files.items()}
    return {**files, 'totaltext-mat': ('poly_gt_img1.mat', _build_mat_file((WORD, text), (IGNORED_BOX, '#')))}


# Formats that cannot represent those regions. The first region of each is `BOX`.
BOX = [[20, 30], [100, 30], [100, 60], [20, 60]]
BOX_FILES = {
    'icdar2013': ('gt_img1.txt', '20, 30, 100, 60, "A"\n0, 0, 9, 9, "###"\n'),
    'icdar2015': ('gt_img1.txt', f'{join_coordinates(BOX)},A\n{join_coordinates(IGNORED_BOX)},###\n'),
    'mlt': ('gt_img1.txt', f'{join_coordinates(BOX)},Latin,A\n{join_coordinates(IGNORED_BOX)},None,###\n'),
    'msra-td500': ('img1.gt', '0 0 20 30 80 30 0.0\n1 1 100 50 40 20 0.2\n'),
    'yolo': ('img1.txt', '0 0.375 0.375 0.5 0.25\n0 0.1 0.1 0.2 0.1 0.2 0.2\n'),
}


def build_coco_file(**annotation):
    """Return the name and content of a COCO file with one image and the fields `annotation`."""
    image = {'id': 1, 'file_name': 'img1.jpg', 'width': IMAGE_SIZE[0], 'height': IMAGE_SIZE[1]}
    return 'instances.json', json.dumps({'images': [image], 'annotations': [{'image_id': 1, **annotation}]})


def to_spreadsheet(rows, separator, quoting=csv.QUOTE_MINIMAL):
    """Return `rows` as CSV bytes with every row padded to the longest, as spreadsheets save them."""
    text, width = io.StringIO(), max(map(len, rows))
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([*row, *[''] * (width - len(row))] for row in rows)
    return text.getvalue().encode('utf-8-sig')


REENCODERS = {
    'BOM and CRLF': lambda text: text.replace('\n', '\r\n').encode('utf-8-sig'),
    'UTF-16': lambda text: text.replace('\n', '\r\n').encode('utf-16'),
    'blank rows': lambda text: ('\n' + text.replace('\n', '\n \n') + '\n\n').encode(),
    'CR and no final newline': lambda text: text.rstrip().replace('\n', '\r').encode(),
}
