"""`nask prepare`, `nask synth` and `nask score`."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from annotation_files import (
    BOX,
    BOX_FILES,
    IGNORED_BOX,
    IMAGE_SIZE,
    REENCODERS,
    WORD,
    build_annotation_files,
    join_coordinates,
)
from cli import list_output_files
from nask.datasets import PolygonDataset
from nask_cli.nask_command import main
from nask_core.io import atomic_write

SINGLE_INSTANCE = [{'polygon': WORD}]


def write_file(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)


def write_photo(path, size=IMAGE_SIZE, orientation=1):
    write_file(path, b'')
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new('RGB', size).save(path, 'JPEG', exif=exif)


def read_data_list(path):
    return json.loads(Path(path).read_bytes())['data_list']


def run_score(capsys, *arguments):
    capsys.readouterr()
    assert main(['score', *map(str, arguments), '--json']) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize('name', build_annotation_files('A'))
@pytest.mark.parametrize('source', ['set', 'set.zip'])
def test_prepare_converts_every_format_to_dataset(name, source, capsys):
    file_name, content = build_annotation_files('A')[name]
    write_file(f'set/labels/{file_name}', content)
    write_file('set/README.txt', 'Not a label.')
    write_file('set/__MACOSX/._img1.txt', b'\0\5')
    write_photo('set/photos/img1.JPG')
    shutil.make_archive('set', 'zip', 'set')
    assert main(['prepare', source, '--out', 'out']) == 0
    assert f'Found {name} labels for 1 images' in capsys.readouterr().out
    image = PolygonDataset(data_root='out', ann_file='textdet_train.json', test_mode=True).get_data_info(0)
    assert (image['width'], image['height']) == IMAGE_SIZE
    assert Path(image['img_path']).read_bytes() == Path('set/photos/img1.JPG').read_bytes()
    expected = [(np.ravel(WORD).tolist(), False), (np.ravel(IGNORED_BOX).tolist(), True)]
    assert [(instance['polygon'], instance['ignore']) for instance in image['instances']] == expected


@pytest.mark.parametrize('name', BOX_FILES)
def test_prepare_and_score_parse_box_formats_identically(name, capsys):
    write_file(f'set/{BOX_FILES[name][0]}', BOX_FILES[name][1])
    write_photo('set/img1.jpg')
    assert main(['prepare', 'set', '--out', 'out']) == 0
    assert read_data_list('out/textdet_train.json')[0]['instances'][0]['bbox'] == [*BOX[0], *BOX[2]]
    assert run_score(capsys, 'set', 'out/textdet_train.json')['recall'] == 1


MARKET, GARDEN = [116, 107, 386, 156], [116, 256, 388, 307]
EXPORTS = {
    'coco_bezier': [('ARC', [100, 152, 540, 320])],
    'coco_cvat_masks': [(None, MARKET), (None, GARDEN)],
    'coco_cvat_rotated': [('MARKET', [126, 34, 376, 229])],
    'cvat_xml': [('MARKET', MARKET), (None, GARDEN)],
    'labelme_renamed': [('TEA', [116, 107, 244, 156]), ('GARDEN', GARDEN)],
    'receipt_amounts': [('SUMME', [116, 106, 360, 157]), ('12,90', [116, 256, 301, 314])],
    'x_anylabeling': [('MARKET', MARKET)],
    'yolo_obb': [(None, MARKET), (None, GARDEN)],
    **{
        name: [('MARKET', MARKET), ('GARDEN', GARDEN)]
        for name in ('icdar2013_boxes', 'labelme_embedded', 'mlt', 'ppocrlabel')
    },
}


@pytest.mark.parametrize('name', EXPORTS)
def test_prepare_reads_annotation_tool_exports(name, real_data, capsys):
    source = real_data / 'exports' / name
    assert main(['prepare', str(source), '--out', 'out']) == 0
    by_name = {Path(image['img_path']).stem: image['instances'] for image in read_data_list('out/textdet_train.json')}
    instances = by_name[{'labelme_renamed': 'park_1', 'receipt_amounts': 'r002'}.get(name, next(iter(by_name)))]
    assert [
        (instance.get('text'), [*map(round, instance['bbox'])]) for instance in instances if not instance['ignore']
    ] == EXPORTS[name]
    assert run_score(capsys, source, 'out/textdet_train.json')['hmean'] == 1


@pytest.mark.parametrize(
    ('name', 'expected'),
    [
        ('label_studio', ['BAKERY', 'OPEN']),
        *((name, ['BAKERY', 'OPEN', 'FRESH', None]) for name in ('labelbee_coco', 'textocr')),
    ],
)
def test_prepare_reads_texts_of_label_studio_labelbee_and_textocr(name, expected, real_data):
    assert main(['prepare', str(real_data / 'reports' / name / 'set'), '--out', 'out']) == 0
    instances = read_data_list('out/textdet_train.json')[0]['instances']
    assert [None if instance['ignore'] else instance['text'] for instance in instances] == expected
    assert instances[0]['bbox'] == [90, 51, 340, 92]


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        ('0.1,0.2,0.5,0.2,0.5,0.3,0.1,0.3,A', 'normalized to [0, 1]'),
        (f'{join_coordinates(np.add(BOX, 500))},A', 'outside its image'),
        (f'{join_coordinates(BOX)},###', 'every region is ignored'),
        ('5,5,5,5,5,5,5,5,A', 'has no area'),
    ],
)
def test_prepare_and_score_reject_unusable_annotations(content, cause, capsys):
    write_file('set/a.txt', content)
    write_photo('set/a.jpg')
    write_file('preds/a.jpg.json', json.dumps({'width': IMAGE_SIZE[0], 'height': IMAGE_SIZE[1], 'polygons': [BOX]}))
    for arguments in (['prepare', 'set', '--out', 'out'], ['score', 'set', 'preds']):
        assert main(arguments) != 0
        assert cause in capsys.readouterr().err
    assert not Path('out').exists()


def test_pairing_by_number_requires_numeric_names_and_warns(capsys):
    for number in range(1, 4):
        write_file(f'gt/receipt_{number}.txt', f'{join_coordinates(BOX)},A')
        write_file(f'numeric/{number}.txt', join_coordinates(BOX))
        write_photo(f'photos/street_{number}.jpg')
    assert main(['prepare', 'gt', 'photos', '--out', 'out']) == 2
    assert 'only 0 of 3 labels' in capsys.readouterr().err
    assert main(['score', 'gt', 'numeric']) == 0
    assert 'paired by their numbers' in capsys.readouterr().err


@pytest.mark.parametrize('write_limit', range(4))
def test_prepare_resumes_after_full_disk(write_limit, monkeypatch):
    for split in ('train', 'test'):
        write_file(f'set/{split}/a.txt', f'{join_coordinates(BOX)},A')
        write_photo(f'set/{split}/a.jpg')
    write, remaining_writes = atomic_write.write_atomically, iter(range(write_limit))

    def write_until_full(path, content):
        if next(remaining_writes, None) is None:
            raise OSError(28, 'No space left on device')
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(atomic_write, 'write_atomically', write_until_full)
        assert main(['prepare', 'set', '--out', 'out']) == 2
    assert main(['prepare', 'set', '--out', 'out']) == 0
    assert len(list_output_files('out')) == 4


def test_prepare_reports_repairs_and_failures_and_never_overwrites(capsys):
    write_file('a/1.txt', '0,0,40,20,40,0,0,20,TIE\n5,5,DOT\n')
    write_file('a/2.txt', 'nonsense')
    write_file('a/3.txt', f'{join_coordinates(WORD)},A')
    for name in ('1', '4'):
        write_photo(f'b/{name}.jpg')
    assert main(['prepare', 'a', 'b', '--out', 'out', '--split', 'val']) == 1
    out, err = capsys.readouterr()
    assert 'Repaired 1 that crossed themselves, and dropped 1' in out
    assert [line.split(': ')[1] for line in err.splitlines()[:2]] == ['a/2.txt', 'a/3.txt']
    assert '1 images with no labels, such as b/4.jpg' in err
    assert read_data_list('out/textdet_val.json')[0]['instances'][0]['bbox'] == [0, 0, 40, 20]

    original_contents = {name: Path('out', name).read_bytes() for name in list_output_files('out')}
    assert main(['prepare', 'out', '--out', 'out']) == 2
    assert {name: Path('out', name).read_bytes() for name in list_output_files('out')} == original_contents


def test_prepare_keeps_validation_split_of_images_in_train_directory(scenes):
    shutil.copytree(scenes / 'textdet_imgs' / 'train', 'set/train')
    for split, index in (('train', 0), ('val', 1)):
        write_file(
            f'set/textdet_{split}.json',
            json.dumps({'data_list': [{'img_path': f'train/{index}.jpg', 'instances': SINGLE_INSTANCE}]}),
        )
    assert main(['prepare', 'set', '--out', 'out']) == 0
    assert list_output_files('out')[:2] == ['textdet_imgs/train/0.jpg', 'textdet_imgs/val/1.jpg']


def test_prepare_confines_traversal_paths_to_output_directory():
    write_photo('photo.jpg')
    with zipfile.ZipFile('set.zip', 'w') as archive:
        archive.writestr('../../../up.jpg', Path('photo.jpg').read_bytes())
        archive.writestr(
            '../l.json', json.dumps({'data_list': [{'img_path': '../../../up.jpg', 'instances': SINGLE_INSTANCE}]})
        )
    assert main(['prepare', 'set.zip', '--out', 'deep/er/out']) == 0
    assert list_output_files('deep') == ['er/out/textdet_imgs/train/up.jpg', 'er/out/textdet_train.json']


def test_prepare_converts_only_upright_annotations_to_stored_pixels():
    for name in ('labelme', 'lines'):
        file_name, content = build_annotation_files('A')[name]
        write_file(f'{name}/{file_name}', content)
        write_photo(f'{name}/img1.jpg', IMAGE_SIZE[::-1], orientation=6)
        assert main(['prepare', name, '--out', f'{name}/out']) == 0
    assert read_data_list('lines/out/textdet_train.json')[0]['instances'][1]['bbox'] == [100, 50, 140, 70]
    assert read_data_list('labelme/out/textdet_train.json')[0]['instances'][1]['bbox'] == [50, 20, 70, 60]


def test_prepare_rejects_annotations_for_other_image_size(capsys):
    write_file('set/' + build_annotation_files('A')['coco'][0], build_annotation_files('A')['coco'][1])
    write_photo('set/img1.jpg', (80, 60))
    assert main(['prepare', 'set', '--out', 'out']) == 1
    assert 'is for an image of 160 x 120, but the image is 80 x 60' in capsys.readouterr().err


@pytest.mark.parametrize(
    ('name', 'expected'),
    [
        ('icdar2015', {'train': (40, 532, 297), 'test': (20, 262, 167)}),
        ('totaltext_lines', {'train': (6, 90, 6)}),
        ('totaltext_mat', {'train': (5, 27, 3)}),
        ('ctw1500_offsets', {'train': (3, 14, 0)}),
        ('ctw1500_test', {'test': (40, 237, 24)}),
    ],
)
def test_prepare_reads_real_files_as_published_and_reencoded(real_data, name, expected):
    source = real_data / 'formats' / name
    assert main(['prepare', str(source), '--out', 'out']) == 0
    prepared = {split: read_data_list(f'out/textdet_{split}.json') for split in expected}
    for split, images in prepared.items():
        ignored = [instance['ignore'] for image in images for instance in image['instances']]
        assert (len(images), len(ignored), sum(ignored)) == expected[split]
    for number, reencode in enumerate(REENCODERS.values()):
        shutil.copytree(source, f'{number}/{name}', copy_function=shutil.copyfile)
        for path in Path(f'{number}').rglob('*.txt'):
            path.write_bytes(reencode(path.read_text(encoding='utf-8-sig')))
        assert main(['prepare', f'{number}/{name}', '--out', f'out{number}']) == 0
        assert {split: read_data_list(f'out{number}/textdet_{split}.json') for split in expected} == prepared


def test_synth_depends_only_on_seed_and_skips_corrupt_photo(capsys):
    write_photo('photos/a.jpg')
    write_file('photos/b.jpg', b'truncated')
    write_file('words.txt', 'OPEN\r\n\r\nSHUT'.encode('utf-8-sig'))
    for jobs in '12':
        assert main(['synth', 'photos', '--out', jobs, '--count', '6', '--jobs', jobs, '--words', 'words.txt']) == 1
        assert capsys.readouterr().err == 'nask: photos/b.jpg: not an image, or a damaged one\n'
    assert [Path('1', name).read_bytes() for name in list_output_files('1')] == [
        Path('2', name).read_bytes() for name in list_output_files('2')
    ]
    assert {
        instance['text'] for image in read_data_list('1/textdet_train.json') for instance in image['instances']
    } == {'OPEN', 'SHUT'}
    assert len(PolygonDataset(data_root='1', ann_file='textdet_train.json')) == 6


def test_score_of_predictions_and_submission_is_independent_of_exif(scenes, capsys):
    shutil.copytree(scenes, 'set')
    assert main(['detect', 'set/textdet_imgs/test', '--out', 'upright', '--no-vis']) == 0
    upright = run_score(capsys, 'set/textdet_test.json', 'upright/preds')
    assert upright['hmean'] > 0.6

    annotations = json.loads(Path('set/textdet_test.json').read_bytes())
    for image in annotations['data_list']:  # stored upside down, with the labels in stored pixels
        exif, photo = Image.Exif(), Image.open(f'set/{image["img_path"]}').rotate(180)
        exif[0x0112] = 3
        photo.save(f'set/{image["img_path"]}', 'PNG', exif=exif)
        for instance in image['instances']:
            instance['polygon'] = (photo.size - np.reshape(instance['polygon'], (-1, 2))).ravel().tolist()
    write_file('set/textdet_test.json', json.dumps(annotations))
    assert main(['detect', 'set/textdet_imgs/test', '--out', 'rotated', '--no-vis', '--format', 'icdar']) == 0
    assert run_score(capsys, 'set/textdet_test.json', 'rotated') == pytest.approx(upright)
    assert run_score(capsys, 'set/textdet_test.json', 'rotated/submission.zip')['hmean'] > 0.7 * upright['hmean']
    with zipfile.ZipFile('rotated/submission.zip') as archive:
        assert archive.namelist() == ['res_0.txt', 'res_1.txt']
        assert {len(list(map(int, line.split(b',')))) for line in archive.read('res_0.txt').splitlines()} == {8}


def test_score_counts_missing_prediction_as_false_negative_and_rejects_invalid_file(capsys):
    for name in '12':
        write_file(f'gt/gt_img_{name}.txt', f'{join_coordinates(IGNORED_BOX)},A')
    write_file('predictions/res_img_1.txt', f'{join_coordinates(IGNORED_BOX)},0.9\n{join_coordinates(WORD)},0.2')
    assert run_score(capsys, 'gt', 'predictions') == {'precision': 0.5, 'recall': 0.5, 'hmean': 0.5}
    assert run_score(capsys, 'gt', 'predictions', '--min-score', 0.5)['precision'] == 1
    write_file('predictions/res_img_2.txt', 'cut')
    assert main(['score', 'gt', 'predictions']) == 2
    assert capsys.readouterr() == (
        '',
        'nask: predictions/res_img_2.txt: line 1: a row must start with x, y comma-separated coordinates\n',
    )


def test_pretrained_detector_reaches_min_hmean_on_icdar2015(real_data, capsys):
    source = real_data / 'formats' / 'icdar2015'
    assert main(['detect', str(source / 'ch4_test_images'), '--no-vis']) == 0
    assert run_score(capsys, source / 'Challenge4_Test_Task1_GT', 'results/preds')['hmean'] > 0.6
