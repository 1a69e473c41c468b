import json

import pytest

from annotation_files import BOX, join_coordinates
from nask_core.annotations.parsing import parse_file

TEXTS = 'OPEN', 'FRESH', 'BAKERY'


def parse_coco(build_fields, texts=TEXTS):
    entries = [{'image_id': 1, 'bbox': [0, 0, 9, 9], **build_fields(text)} for text in texts]
    record = {'images': [{'id': 1, 'file_name': 'a.jpg'}], 'annotations': entries}
    return parse_file(json.dumps(record).encode(), '.json')[0]


@pytest.mark.parametrize(
    ('build_fields', 'expected_warning'),
    [
        (lambda text: {'textAttribute': text, 'color': f'#{text}', 'text_type': 'printed'}, None),
        (lambda text: {'attributes': {'Transcript': text}}, None),
        (lambda text: {'extra': {'text': [text]}}, None),
        (lambda text: {'value': text, 'group': 'a'}, "the texts were read from the key 'value'"),
        (lambda text: {'metadata': {'name': text}}, "the texts were read from the key 'metadata.name'"),
    ],
)
def test_coco_text_is_read_from_unknown_key(build_fields, expected_warning):
    image = parse_coco(build_fields, (*TEXTS, '###'))
    assert (image.regions.texts, image.regions.ignored) == ((*TEXTS, '###'), (False, False, False, True))
    assert image.warning == expected_warning


def test_ignore_text_is_recognized_despite_surrounding_spaces():
    assert parse_coco(lambda text: {'text': text}, [' ### ']).regions.ignored == (True,)


def test_equally_likely_keys_are_named_and_not_read():
    image = parse_coco(lambda text: {'first': text, 'second': text.lower()})
    assert image.regions.texts == (None,) * 3
    assert "no text was read from 'first', 'second'" in image.warning


def test_metadata_is_not_text_and_standard_key_has_precedence():
    image = parse_coco(lambda text: {'uuid': text, 'createdAt': text})
    assert (image.regions.texts, image.warning) == ((None,) * 3, None)
    assert parse_coco(lambda text: {'text': text, 'ocr': 'other'}).regions.texts == TEXTS


def test_cvat_and_mmocr_texts_are_read_from_unknown_key():
    shape = f'<polygon label="a" points="{join_coordinates(BOX)}"><attribute name="Content">A</attribute></polygon>'
    xml = f'<annotations><image name="a.jpg">{shape}</image></annotations>'
    mmocr = json.dumps({'data_list': [{'img_path': 'a.jpg', 'instances': [{'polygon': BOX, 'word': 'A'}]}]})
    for content, suffix in ((xml, '.xml'), (mmocr, '.json')):
        assert parse_file(content.encode(), suffix)[0].regions.texts == ('A',)
