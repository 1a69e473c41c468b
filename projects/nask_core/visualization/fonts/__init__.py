"""The bundled fonts."""

from pathlib import Path

FONT_PATH = Path(__file__).with_name('VL-PGothic-subset.ttf')  # for comics; small enough to embed in the viewer
SCENE_TEXT_FONT_PATH = Path(__file__).with_name('SceneTextSans.otf')  # built by tools/build_font.py
