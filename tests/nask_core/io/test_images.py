import io
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from nask_core.errors import InputError
from nask_core.io import images

GRAY = np.repeat(np.repeat(np.array([[0, 255, 128], [255, 64, 255]], dtype=np.uint8), 16, 0), 16, 1)


def encode_and_decode(image, image_format='PNG', **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return images.decode_image(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    ('mode', 'image_format'),
    [('L', 'PNG'), ('P', 'GIF'), ('RGBA', 'PNG'), ('LA', 'PNG'), ('CMYK', 'JPEG'), ('RGB', 'WEBP')],
)
def test_decoder_is_consistent_across_modes_and_formats(mode, image_format):
    decoded = encode_and_decode(Image.fromarray(GRAY).convert(mode), image_format, quality=95)
    assert decoded.shape == (32, 48, 3)
    assert np.abs(decoded.astype(int) - GRAY[..., None]).mean() < 2


@pytest.mark.parametrize(
    'values',
    [GRAY.astype(np.uint16) * 257, GRAY.astype(np.uint16) * 16, GRAY / np.float32(255)],
    ids=lambda values: str(values.max()),
)
def test_decoder_scales_high_bit_depth_without_clipping(values):
    assert np.abs(encode_and_decode(Image.fromarray(values), 'TIFF')[..., 0].astype(int) - GRAY).max() <= 1


def test_decoder_returns_bgr():
    assert encode_and_decode(Image.new('RGB', (2, 2), (1, 2, 3)))[0, 0].tolist() == [3, 2, 1]


@pytest.mark.parametrize('image_format', ['JPEG', 'PNG', 'WEBP', 'TIFF'])
def test_decoder_applies_exif_orientation(image_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    decoded = encode_and_decode(Image.fromarray(np.rot90(GRAY)).convert('RGB'), image_format, exif=exif)
    assert np.abs(decoded[..., 0].astype(int) - GRAY).mean() < 2


@pytest.mark.parametrize('ink', [0, 255])
def test_compositing_keeps_text_on_transparent_background_visible(ink):
    pixels = np.full((8, 8, 4), ink, dtype=np.uint8)
    pixels[..., 3] = 255 * np.eye(8)
    for decoded in (encode_and_decode(Image.fromarray(pixels)), images.from_array(pixels)):
        assert decoded[0, :2, 0].tolist() == [ink, 255 - ink]


def test_compositing_keeps_black_and_white_text_visible():
    pixels = np.zeros((9, 9, 4), np.uint8)
    pixels[2], pixels[6, :, 3] = 255, 255
    white, background, black = encode_and_decode(Image.fromarray(pixels))[[2, 4, 6], 0, 0].tolist()
    assert min(white - background, background - black) > 100


def test_concurrent_decoding_preserves_warning_filters():
    filters, image = list(warnings.filters), Image.fromarray(np.tile(GRAY, (9, 9)))
    with ThreadPoolExecutor(4) as pool:
        assert len([*pool.map(encode_and_decode, [image.copy() for _ in range(64)])]) == 64
    assert warnings.filters == filters


def test_decoder_rejects_image_over_pixel_limit(monkeypatch):
    monkeypatch.setattr(images, 'MAX_PIXELS', 10**6)
    with pytest.raises(InputError, match='more than 1 megapixels'):
        encode_and_decode(Image.new('1', (1001, 1000)))


def test_decoder_rejects_postscript():
    with pytest.raises(InputError, match='not an image'):
        encode_and_decode(Image.fromarray(GRAY), 'EPS')


@pytest.mark.parametrize('array', [np.zeros((4, 4, 3)), np.zeros((3, 9, 9), np.uint8), np.zeros((0, 4, 3), np.uint8)])
def test_from_array_rejects_invalid_shape_or_dtype(array):
    with pytest.raises(InputError, match='expected a uint8 array'):
        images.from_array(array)


def test_progressive_jpeg_decodes_like_baseline():
    image = Image.fromarray(GRAY).convert('RGB')
    assert (encode_and_decode(image, 'JPEG', progressive=True) == encode_and_decode(image, 'JPEG')).all()


def test_decoder_handles_palette_transparency_and_16_bit_png():
    palette = Image.fromarray(GRAY // 255).convert('P')
    palette.putpalette([9, 9, 9, 0, 0, 0])
    assert encode_and_decode(palette, transparency=0)[0, ::16, 0].tolist() == [255, 0, 255]
    assert (encode_and_decode(Image.fromarray(GRAY.astype(np.uint16) * 257))[..., 0] == GRAY).all()


@pytest.mark.parametrize('size', [(2, 250_001), (250_001, 2)])
def test_image_over_side_limit_is_rejected(size):
    with pytest.raises(InputError, match='a side may have at most 250,000'):
        encode_and_decode(Image.new('1', size))
    with pytest.raises(InputError, match='a side may have at most 250,000'):
        images.from_array(np.zeros(size, np.uint8))


@pytest.mark.parametrize(('mode', 'options'), [('RGB', {}), ('P', {'transparency': 0}), ('LA', {})])
def test_conversion_in_strips_equals_whole_conversion(mode, options, monkeypatch):
    image = Image.fromarray(np.random.randint(0, 256, (32, 48, 4), np.uint8)).convert(mode)
    expected = encode_and_decode(image, **options)
    monkeypatch.setattr(images, 'STRIP_PIXELS', 48 * 5)
    assert np.array_equal(encode_and_decode(image, **options), expected)
