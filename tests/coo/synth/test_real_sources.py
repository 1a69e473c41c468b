"""Test the generator's use of real data: traced glyphs, backgrounds from labeled pages, and pen traces."""

import gzip
import json

import pytest
from PIL import Image, ImageDraw, ImageFont

from comics import make_box
from coo.datasets.pages import read_labeled_pages
from coo.synth.backgrounds import BackgroundSampler
from coo.synth.glyph_tracing import trace_glyphs
from coo.synth.glyphs import GlyphLibrary
from nask_core.synth.random_generator import RandomGenerator
from nask_core.visualization.fonts import FONT_PATH


def make_labeled_pages(directory, rendered_text, label, text_color=0, ignore=False):
    """Write one page that shows `rendered_text` and is annotated with `label`, and return it as a list."""
    image, font = Image.new('L', (830, 1170), 255 - text_color), ImageFont.truetype(FONT_PATH, 70)
    for index, character in enumerate(rendered_text):
        ImageDraw.Draw(image).text((140, 140 + 80 * index), character, text_color, font, 'mm')
    image.save(directory / '1.png')
    polygon = make_box(100, 100, 80, 80 * len(rendered_text)).ravel().tolist()
    page = {'img_path': '1.png', 'instances': [{'polygon': polygon, 'text': label, 'ignore': ignore}]}
    (directory / 'labels.json').write_text(json.dumps({'data_list': [page]}))
    return read_labeled_pages(directory / 'labels.json')


@pytest.mark.parametrize('text_color', [0, 255])
def test_trace_glyphs_assigns_components_to_their_characters(text_color, tmp_path):
    glyphs = trace_glyphs(make_labeled_pages(tmp_path, 'ガコン', 'ガコン', text_color))
    assert {character: len(contours) for character, (contours,) in glyphs.items()} == {'ガ': 3, 'コ': 1, 'ン': 2}


def test_trace_glyphs_skips_glyphs_that_mismatch_the_label(tmp_path):
    assert trace_glyphs(make_labeled_pages(tmp_path, 'ロー', 'イト')) == {}


@pytest.mark.parametrize('ignore', [False, True])
def test_background_sampler_erases_labeled_effects(ignore, tmp_path):
    (image,) = BackgroundSampler(pages=make_labeled_pages(tmp_path, 'ドン', 'ドン', ignore=ignore)).images
    assert image.min() == 255


def test_glyph_library_adds_pen_traces_and_rejects_malformed_files(tmp_path):
    points = ''.join(f'<point x="{x}" y="{y}"/>' for x, y in ((100, 100), (500, 100), (900, 100), (900, 900)))
    xml = f'<c><character><utf8>ぬ</utf8><strokes><stroke>{points}</stroke></strokes></character></c>'
    (tmp_path / 'a.charcol.gz').write_bytes(gzip.compress(xml.encode()))
    library, rng = GlyphLibrary([tmp_path]), RandomGenerator(0)
    skeletons = (library.sample_skeleton('ぬ', False, rng) for _ in range(30))
    by_stroke_count = {len(skeleton): skeleton for skeleton in skeletons}
    assert sorted(by_stroke_count) == [1, 2]
    assert by_stroke_count[1][0].round(2).tolist() == [[0, 0], [1, 0], [1, 1]]
    (tmp_path / 'b.xml').write_text('<truncated')
    with pytest.raises(ValueError, match=r'b\.xml: not a Tegaki'):
        GlyphLibrary([tmp_path])
