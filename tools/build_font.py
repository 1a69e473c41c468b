"""Build the font of `nask read`'s visualization, with a glyph for every character of the default recognizer.

The sources are Debian's fonts-noto-cjk, fonts-noto-core, fonts-unifont and fonts-hanazono, and Google's Noto Emoji.
"""

import argparse
from pathlib import Path

from fontTools.fontBuilder import FontBuilder
from fontTools.pens.recordingPen import DecomposingRecordingPen
from fontTools.pens.t2CharStringPen import T2CharStringPen
from fontTools.pens.transformPen import TransformPen
from fontTools.ttLib import TTFont

from nask_core.scene_text.ppocr import PPOCRRecognizer
from nask_core.visualization.fonts import SCENE_TEXT_FONT_PATH

# File pattern and index in the collection. A character gets its glyph from the first font that has one.
SOURCE_FONTS = (
    ('NotoSans-Regular.ttf', 0),
    ('NotoSansCJK-Regular.ttc', 2),  # Simplified Chinese
    ('NotoSansMath-Regular.ttf', 0),
    ('NotoEmoji*Regular.ttf', 0),
    ('NotoSansSymbols-Regular.ttf', 0),
    ('NotoSansSymbols2-Regular.ttf', 0),
    ('NotoSansCoptic-Regular.ttf', 0),
    ('unifont.otf', 0),
    ('HanaMinB.ttf', 0),
)
# Greek, Cyrillic and Vietnamese, for other recognizers.
EXTRA_CODE_POINTS = (*range(0x384, 0x500), *range(0x1EA0, 0x1EFA))
UNITS_PER_EM = 256  # most coordinates then fit in one byte
ASCENT, DESCENT = 225, -31  # Noto Sans CJK's ideographic em box


def list_code_points() -> set[int]:
    """Return the code points to include: the default recognizer's, `EXTRA_CODE_POINTS` and KS X 1001's Hangul."""
    hangul = bytes(byte for row in range(0xB0, 0xC9) for cell in range(0xA1, 0xFF) for byte in (row, cell))
    return {*map(ord, ''.join(PPOCRRecognizer().charset) + hangul.decode('euc_kr')), *EXTRA_CODE_POINTS}


def build_font(source_fonts: list[TTFont], code_points: set[int]) -> FontBuilder:
    """Return one unhinted CFF font with the glyphs that `source_fonts` have for `code_points`."""
    glyphs = {'.notdef': (source_fonts[0].getGlyphSet(), '.notdef', source_fonts[0]['head'].unitsPerEm)}
    character_map = {}
    for font in source_fonts:
        glyph_set, source_names = font.getGlyphSet(), font.getBestCmap()
        for code_point in sorted(code_points & source_names.keys() - character_map.keys()):
            character_map[code_point] = name = f'u{code_point:04X}'
            glyphs[name] = glyph_set, source_names[code_point], font['head'].unitsPerEm
    char_strings, metrics = {}, {}
    for name, (glyph_set, source_name, units_per_em) in glyphs.items():
        scale = UNITS_PER_EM / units_per_em
        width = round(glyph_set[source_name].width * scale)
        pen = T2CharStringPen(None if width == UNITS_PER_EM else width, glyph_set)
        recording = DecomposingRecordingPen(glyph_set)
        glyph_set[source_name].draw(recording)
        recording.replay(TransformPen(pen, (scale, 0, 0, scale, 0, 0)))
        char_strings[name], metrics[name] = pen.getCharString(), (width, 0)
    builder = FontBuilder(UNITS_PER_EM, isTTF=False)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap(character_map)
    builder.setupCFF('SceneTextSans', {}, char_strings, {'defaultWidthX': UNITS_PER_EM})
    builder.setupHorizontalMetrics(metrics)
    builder.setupHorizontalHeader(ascent=ASCENT, descent=DESCENT)
    builder.setupNameTable(
        {'familyName': 'Scene Text Sans', 'styleName': 'Regular', 'licenseDescription': 'SIL Open Font License 1.1'}
    )
    builder.setupOS2(sTypoAscender=ASCENT, sTypoDescender=DESCENT, fsType=0)
    builder.setupPost()
    return builder


def main() -> None:
    """Rebuild the bundled font from the fonts under the directory on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('font_directory', type=Path, help='searched recursively for the source fonts')
    font_directory = parser.parse_args().font_directory
    source_fonts = []
    for pattern, index in SOURCE_FONTS:
        if not (paths := sorted(font_directory.rglob(pattern))):
            parser.error(f'{font_directory} has no {pattern}')
        source_fonts.append(TTFont(paths[0], fontNumber=index))
    build_font(source_fonts, list_code_points()).save(SCENE_TEXT_FONT_PATH)


if __name__ == '__main__':
    main()
