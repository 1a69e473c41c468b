"""The image decoder shared by training, evaluation, dataset preparation and inference."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from nask_core.errors import InputError, summarize_error
from nask_core.io import deep_color
from nask_core.io.file_types import IMAGE_SUFFIXES

MAX_PIXELS = 170_000_000  # just under Pillow's limit; an A3 page at 600 dpi has 70 million
MAX_SIDE = 250_000  # a vertical strip of 680 pixels' width reaches `MAX_PIXELS` first
STRIP_PIXELS = 2**22  # converted at a time
# Pillow's plugins let arbitrary exception types escape from their parsers.
PILLOW_ERRORS = ArithmeticError, EOFError, LookupError, RuntimeError, SyntaxError, TypeError, ValueError, struct.error
COMMON_FORMATS = 'JPEG', 'PNG'
COMMON_SIGNATURES = b'\xff\xd8\xff', b'\x89PN'
TIFF_SIGNATURES = b'II*\0', b'MM\0*', b'II+\0', b'MM\0+'
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB = 0, 1, 2  # values of a TIFF's PhotometricInterpretation
BACKGROUND_LEVELS = 255, 0, 128, 192, 64  # gray levels for transparent pixels, in order of preference
MIN_CONTRAST = 56


class ImageHeader(NamedTuple):
    """The size and orientation of an image file."""

    size: tuple[int, int]  # width and height in pixels, before EXIF orientation
    orientation: int  # EXIF orientation tag, from 1 to 8


@contextmanager
def translate_pillow_errors() -> Iterator[None]:
    """Convert Pillow's exceptions to `InputError`. Wrap only Pillow calls, so that other bugs still propagate."""
    try:
        yield
    except UnidentifiedImageError as error:
        raise InputError('not an image, or a damaged one') from error
    except Image.DecompressionBombError as error:
        raise _build_size_error() from error
    except (OSError, *PILLOW_ERRORS, cv2.error) as error:
        raise InputError(summarize_error(error)) from error


def _build_size_error() -> InputError:
    return InputError(f'more than {MAX_PIXELS // 10**6} megapixels')


@cache
def _list_allowed_formats() -> list[str]:
    """Return the Pillow formats to accept. The allowlist keeps Pillow from passing a disguised file to Ghostscript."""
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False)
    return sorted({name for suffix, name in Image.registered_extensions().items() if suffix in IMAGE_SUFFIXES})


def open_image(file: IO[bytes]) -> Image.Image:
    """Parse the header of `file` and return a Pillow image, whose pixels are usually not decoded yet."""
    file.seek(0)
    signature = file.read(len(TIFF_SIGNATURES[0]))
    file.seek(0)
    # Loading every plugin takes 60 ms.
    formats = COMMON_FORMATS if signature.startswith(COMMON_SIGNATURES) else _list_allowed_formats()
    with translate_pillow_errors():
        try:
            return Image.open(file, formats=formats)
        except UnidentifiedImageError:
            if signature not in TIFF_SIGNATURES or (image := _decode_deep_tiff(file)) is None:
                raise
            return image


def _decode_deep_tiff(file: IO[bytes]) -> Image.Image | None:
    """Return the TIFF in `file`, whose packed or floating-point samples Pillow lacks, or None if it is corrupt."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    file.seek(0)
    header = file.read(16)
    tags = ImageFileDirectory_v2(header if b'+' in header[:4] else header[:8])  # BigTIFF's header is longer
    file.seek(tags.next)
    tags.load(file)
    if not {ExifTags.Base.ImageWidth, ExifTags.Base.ImageLength, ExifTags.Base.BitsPerSample} <= {*tags}:
        return None
    check_image_size(tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength])
    photometric = tags.get(ExifTags.Base.PhotometricInterpretation)
    is_supported = (
        not tags.next
        and tags[ExifTags.Base.BitsPerSample][0] > 8
        and photometric in (WHITE_IS_ZERO, BLACK_IS_ZERO, RGB)
        and tags.get(ExifTags.Base.PlanarConfiguration, 1) == 1
    )
    samples = deep_color.decode_samples(file) if is_supported else None
    if samples is None or samples.dtype == np.uint8:  # OpenCV truncates gray with alpha to 8 bits
        raise InputError('is a TIFF with an unsupported sample format; save it with 8 bits per sample')
    image = deep_color.to_8_bit_image(samples)
    return ImageOps.invert(image) if photometric == WHITE_IS_ZERO else image


def read_header(file: IO[bytes]) -> ImageHeader:
    """Return the stored size and EXIF orientation of the image in `file`, without decoding its pixels."""
    image = open_image(file)
    check_image_size(*image.size)
    with translate_pillow_errors():
        # Pillow and OpenCV always apply a TIFF's orientation, so the rotated image counts as the stored one.
        orientation = 1 if image.format == 'TIFF' else image.getexif().get(ExifTags.Base.Orientation, 1)
    return ImageHeader(image.size, orientation if orientation in range(1, 9) else 1)


def check_image_size(width: int, height: int) -> None:
    """Raise `InputError` if an image of `width` x `height` pixels is empty or exceeds a limit."""
    if width * height > MAX_PIXELS:
        raise _build_size_error()
    if max(width, height) > MAX_SIDE:
        raise InputError(f'is {width:,} x {height:,} pixels, and a side may have at most {MAX_SIDE:,}')
    if not width * height:
        raise InputError('has no pixels')


def decode_image(file: IO[bytes], upright: bool = True) -> np.ndarray:
    """Decode `file` to an (H, W, 3) uint8 BGR array, applying its EXIF orientation if `upright`."""
    return from_pillow(open_image(file), upright)


def read_stored_pixels(path: str | os.PathLike) -> np.ndarray:
    """Return the BGR image at `path` without EXIF orientation, as dataset annotations expect. Errors name `path`."""
    try:
        with Path(path).open('rb') as file:
            return decode_image(file, upright=False)
    except (InputError, OSError) as error:
        raise InputError(f'{path}: {summarize_error(error)}') from error


def from_pillow(image: Image.Image, upright: bool = True) -> np.ndarray:
    """Convert the Pillow `image` to an (H, W, 3) uint8 BGR array, applying its EXIF orientation if `upright`."""
    check_image_size(*image.size)
    with translate_pillow_errors():
        if deep_color.has_deep_color(image):
            image = _decode_deep_color(image)
        # Pillow inverts only samples of up to 8 bits.
        is_inverted = getattr(image, 'tag_v2', {}).get(ExifTags.Base.PhotometricInterpretation) == WHITE_IS_ZERO
        image.load()
        if upright and image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            image = ImageOps.exif_transpose(image) or image
        if image.mode.startswith(('I', 'F')):  # `Image.convert` clips these to white
            gray = deep_color.scale_to_uint8(np.asarray(image))
            return cv2.cvtColor(~gray if is_inverted else gray, cv2.COLOR_GRAY2BGR)
        pixels = _convert_in_strips(image)
    return pixels if pixels.shape[2] == 3 else _composite_on_gray(pixels)


def _decode_deep_color(image: Any) -> Image.Image:
    """Return an 8-bit copy of `image`, which stays undecoded so that reading it again gives the same pixels."""
    copy = open_image(image.fp)
    copy.seek(image.tell())
    return deep_color.restore_low_bits(copy, image.fp)


def _convert_in_strips(image: Image.Image) -> np.ndarray:
    """Return `image` as BGR, or as BGRA if it has transparency. Converting it whole would allocate three copies."""
    mode, conversion = ('RGBA', cv2.COLOR_RGBA2BGRA) if image.has_transparency_data else ('RGB', cv2.COLOR_RGB2BGR)
    width, height = image.size
    pixels, row_count = np.empty((height, width, len(mode)), np.uint8), STRIP_PIXELS // width
    for top in range(0, height, row_count):
        strip = image.crop((0, top, width, min(top + row_count, height))) if row_count < height else image
        strip = strip if strip.mode == mode else strip.convert(mode)
        cv2.cvtColor(np.asarray(strip), conversion, pixels[top : top + row_count])
    return pixels


def _composite_on_gray(bgra: np.ndarray) -> np.ndarray:
    """Return `bgra` composited on a gray level that contrasts with its edges, so black and white text stay visible."""
    color, alpha = cv2.cvtColor(bgra, cv2.COLOR_BGRA2BGR), np.ascontiguousarray(bgra[..., 3])
    if alpha.min() == 255:
        return color
    opaque_mask = (alpha > alpha.max() // 2).view(np.uint8)
    edge_mask = opaque_mask - cv2.erode(opaque_mask, np.ones((3, 3), np.uint8))
    edge_histogram = np.bincount(cv2.cvtColor(color, cv2.COLOR_BGR2GRAY)[edge_mask > 0], minlength=256)
    low_contrast_counts = [
        edge_histogram[np.abs(np.arange(256) - level) < MIN_CONTRAST].sum() for level in BACKGROUND_LEVELS
    ]
    background_level = BACKGROUND_LEVELS[
        int(np.argmin(np.maximum(low_contrast_counts, min(edge_histogram.sum() // 200, 20))))
    ]
    background = Image.new('RGB', alpha.shape[::-1], (background_level,) * 3)
    return np.array(Image.composite(Image.fromarray(color), background, Image.fromarray(alpha)))


def from_array(array: np.ndarray) -> np.ndarray:
    """Convert the uint8 grayscale, BGR or BGRA `array` (OpenCV's layouts) to an (H, W, 3) BGR array."""
    channel_count = array.shape[2] if array.ndim == 3 else 1
    if array.ndim not in (2, 3) or channel_count not in (1, 3, 4) or array.dtype != np.uint8 or not array.size:
        raise InputError(f'expected a uint8 array of height x width x 1, 3 or 4, not {array.dtype} {array.shape}')
    check_image_size(array.shape[1], array.shape[0])
    if channel_count == 4:
        return _composite_on_gray(array)
    return np.ascontiguousarray(array) if channel_count == 3 else cv2.cvtColor(array, cv2.COLOR_GRAY2BGR)
