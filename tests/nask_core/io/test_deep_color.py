import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from nask_core.errors import InputError
from nask_core.io import images
from nask_core.io.inputs import list_sources

RGB = np.random.default_rng(0).integers(0, 256, (40, 52, 3), np.uint8)
BGR, GRAY = RGB[..., ::-1], RGB[..., 0]


def scale_to_depth(pixels, bit_depth):
    return (pixels * ((2**bit_depth - 1) / 255)).round().astype(np.uint16)


def encode_tiff(samples, photometric='rgb', **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, photometric=photometric, **options)
    return file.getvalue()


def encode_png(samples, color_type=2, **extra_chunks):
    header = struct.pack('>IIBBBBB', *samples.shape[1::-1], 16, color_type, 0, 0, 0)
    rows = b''.join(b'\0' + row.astype('>u2').tobytes() for row in samples)
    chunks = {'IHDR': header, **extra_chunks, 'IDAT': zlib.compress(rows), 'IEND': b''}
    return b'\x89PNG\r\n\x1a\n' + b''.join(
        struct.pack('>I', len(data)) + name.encode() + data + struct.pack('>I', zlib.crc32(name.encode() + data))
        for name, data in chunks.items()
    )


def read_pages(content):
    return np.array([source.read() for source in list_sources(content, 0)])


ENCODERS = {
    'png': encode_png,
    'png with alpha': lambda samples: encode_png(np.dstack([samples, np.full(GRAY.shape, 65535)]), 6),
    'png with shallow alpha': lambda samples: encode_png(np.dstack([samples, np.full(GRAY.shape, samples.max())]), 6),
    'tiff': encode_tiff,
    'big-endian tiled tiff': lambda samples: encode_tiff(samples, byteorder='>', tile=(16, 16), compression='zlib'),
    'lzw tiff': lambda samples: cv2.imencode('.tif', samples[..., ::-1])[1].tobytes(),
    'ppm': lambda samples: b'P6 52 40 65535\n' + samples.astype('>u2').tobytes(),
}


@pytest.mark.parametrize('bit_depth', [10, 12, 14, 16])
@pytest.mark.parametrize('encoding', ENCODERS)
def test_deep_color_decodes_like_8_bit_image(encoding, bit_depth):
    assert np.array_equal(read_pages(ENCODERS[encoding](scale_to_depth(RGB, bit_depth))), [BGR])


def test_deep_gray_with_alpha_is_composited():
    alpha = np.where(np.arange(52) < 26, 65535, 0) + 0 * GRAY
    (page,) = read_pages(encode_png(np.dstack([scale_to_depth(GRAY, 12), alpha]), 4))
    assert np.array_equal(page[:, :26, 0], GRAY[:, :26])
    assert len(np.unique(page[:, 26:])) == 1


def test_deep_color_keeps_exif_orientation():
    exif, samples = Image.Exif(), np.rot90(scale_to_depth(RGB, 12))
    exif[0x0112] = 6
    png = encode_png(samples, eXIf=exif.tobytes().removeprefix(b'Exif\0\0'))
    assert np.array_equal(read_pages(png), [BGR])
    assert np.array_equal(images.decode_image(io.BytesIO(png), upright=False), np.rot90(BGR))
    assert np.array_equal(read_pages(encode_tiff(samples, extratags=[(0x0112, 'H', 1, 6)])), [BGR])


def test_tiff_pages_are_scaled_independently(tmp_path):
    path = tmp_path / 'a.tif'
    path.write_bytes(encode_tiff(np.stack([scale_to_depth(RGB, 16), scale_to_depth(BGR, 10), scale_to_depth(RGB, 12)])))
    assert np.array_equal(read_pages(path), [BGR, RGB, BGR])


def test_deep_pillow_image_decodes_equally_each_time():
    (source,) = list_sources(Image.open(io.BytesIO(encode_png(scale_to_depth(RGB, 12)))), 0)
    assert np.array_equal([source.read(), source.read()], [BGR, BGR])


def test_planar_tiff_is_scaled_from_its_high_bytes():
    (page,) = read_pages(
        encode_tiff(np.moveaxis(scale_to_depth(RGB, 12), 2, 0), planarconfig='separate', compression='zlib')
    )
    assert np.abs(page.astype(int) - BGR).max() <= 16


def test_floating_point_color_tiff_is_decoded():
    samples = RGB / np.float32(255)
    samples[RGB == 255] = 1.1
    assert np.array_equal(read_pages(encode_tiff(samples)), [BGR])


def test_packed_12_bit_tiff_is_decoded():
    bits = np.unpackbits(scale_to_depth(RGB, 12).astype('>u2').view(np.uint8)).reshape(-1, 16)[:, 4:]
    content = encode_tiff(np.zeros_like(RGB, np.uint16)).replace(b'\x10\0' * 3, b'\x0c\0' * 3)
    content = content[: -2 * RGB.size] + np.packbits(bits).tobytes().ljust(2 * RGB.size, b'\0')
    assert np.array_equal(read_pages(content), [BGR])


def test_unsupported_sample_format_is_named():
    with pytest.raises(InputError, match='unsupported sample format'):
        read_pages(encode_tiff(np.stack([RGB, RGB]).astype(np.float32)))


@pytest.mark.parametrize('byte_order', '<>')
@pytest.mark.parametrize(
    'samples', [~GRAY, scale_to_depth(~GRAY, 12), scale_to_depth(~GRAY, 16), ~GRAY / np.float32(255)]
)
def test_white_is_zero_tiff_is_not_negative(samples, byte_order):
    assert np.array_equal(read_pages(encode_tiff(samples, 'miniswhite', byteorder=byte_order))[..., 0], [GRAY])


def test_moderately_dark_16_bit_image_keeps_its_brightness():
    assert np.array_equal(read_pages(encode_png(scale_to_depth(RGB // 3, 16))), [BGR // 3])
    assert np.array_equal(read_pages(encode_png(scale_to_depth(GRAY // 3, 16), 0))[..., 0], [GRAY // 3])
