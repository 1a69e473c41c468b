"""Decode images of more than 8 bits per sample, and scale them to 8."""

import io
import mmap
from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, Image

# The highest 14-bit sample, as Pillow rounds it to 8 bits.
MAX_14_BIT_LEVEL = 64


def _count_significant_bits(values: np.ndarray) -> int:
    """Return the even bit depth, at least 8, that holds `values`. Scanners store 10 to 14 bits in 16-bit files."""
    bit_count = max(int(values.max()).bit_length(), 8)
    return bit_count + bit_count % 2


def scale_to_uint8(values: np.ndarray) -> np.ndarray:
    """Return the integer or floating-point `values` scaled to uint8 by their significant bits."""
    values = np.nan_to_num(values, posinf=0).clip(0, None)
    # Resampling and tone mapping leave some floating-point values above the white level of 1.
    is_normalized = values.dtype.kind == 'f' and values.max() < 2
    white_level = 1 if is_normalized else 2 ** _count_significant_bits(values) - 1
    return (values * np.float32(255 / white_level)).round().clip(0, 255).astype(np.uint8)


def has_deep_color(image: Image.Image) -> bool:
    """Return whether `image` is a color file, not yet decoded, of which Pillow may keep only each high byte."""
    if image.mode not in ('RGB', 'RGBA') or not (tiles := getattr(image, 'tile', None)):
        return False
    if image.format == 'TIFF':
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())  # type: ignore[attr-defined]
    *_, decoder_arguments = tiles[0]
    if image.format == 'PPM':
        return 2**16 - 1 in decoder_arguments if isinstance(decoder_arguments, tuple) else False
    return image.format == 'JPEG2000' or (image.format == 'PNG' and ';16' in str(decoder_arguments))


def decode_samples(file: IO[bytes], frame_index: int = 0) -> np.ndarray | None:
    """Return frame `frame_index` of `file` as gray, RGB or RGBA at its full depth, or None if OpenCV cannot."""
    file.seek(0)
    # A TIFF of many pages is not read whole for each of them.
    is_on_disk = isinstance(getattr(file, 'raw', None), io.FileIO)
    content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_on_disk else file.read(), 'B')
    if frame_index:
        frames = cv2.imdecodemulti(content, cv2.IMREAD_UNCHANGED, None, (frame_index, frame_index + 1))[1]
        samples = frames[0] if frames else None
    else:
        samples = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    return samples if samples is None or samples.ndim == 2 else samples[..., [2, 1, 0, 3][: samples.shape[2]]]


def to_8_bit_image(samples: np.ndarray) -> Image.Image:
    """Return the gray, RGB or RGBA `samples` as an 8-bit image. Alpha may have another depth than the colors."""
    if samples.ndim == 3 and samples.shape[2] == 4:
        return Image.fromarray(np.dstack([scale_to_uint8(samples[..., :3]), scale_to_uint8(samples[..., 3])]))
    return Image.fromarray(scale_to_uint8(samples))


def restore_low_bits(image: Image.Image, file: IO[bytes]) -> Image.Image:
    """Return the decoded `image` of `file`, scaled by its significant bits if it has fewer than 16."""
    if max(maximum for _, maximum in image.getextrema()[:3]) > MAX_14_BIT_LEVEL:  # type: ignore[misc]
        return image
    # Both libraries apply a TIFF's orientation while decoding.
    orientation = 1 if image.format == 'TIFF' else image.getexif().get(ExifTags.Base.Orientation, 1)
    samples = decode_samples(file, image.tell())
    if samples is not None and samples.dtype != np.uint16:  # a dark JPEG 2000 of 8 bits
        return image
    high_bytes = np.asarray(image)
    if (
        samples is None
        or samples.shape[:2] != high_bytes.shape[:2]
        or (image.format == 'TIFF' and (samples[..., :3] >> 8 != high_bytes[..., :3]).any())
    ):
        # OpenCV misreads a TIFF that stores each color in its own plane.
        samples = high_bytes.astype(np.uint16) << 8
    scaled_image = to_8_bit_image(samples[..., : len(image.mode)])
    scaled_image.getexif()[ExifTags.Base.Orientation] = orientation
    return scaled_image
