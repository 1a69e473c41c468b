"""Reads a source's original file, for its EXIF orientation and for copies that need no encoding."""

import io
from contextlib import suppress

from PIL import ExifTags

from nask_core.errors import InputError
from nask_core.io.generated_files import is_taggable
from nask_core.io.images import open_image, read_header, translate_pillow_errors
from nask_core.io.sources import Source

FORMAT_BY_SUFFIX = {'.jpg': 'JPEG', '.jpeg': 'JPEG', '.png': 'PNG', '.tif': 'TIFF', '.tiff': 'TIFF', '.bmp': 'BMP'}
DISPLAYABLE_MODES = '1', 'L', 'P', 'RGB'
PNG_SIGNATURE = b'\x89PNG'
PNG_BIT_DEPTH_OFFSET = 24
PNG_EXIF_MARKERS = b'eXIf', b'exif\0', b'XML:com.adobe.xmp'  # the chunk, and the keywords of the text chunks


def _read_file(source: Source) -> bytes | None:
    with suppress(InputError, OSError):
        if source.open is not None:
            with source.open() as file:
                return file.read()
    return None


def _may_have_exif(content: bytes) -> bool:
    # Pillow decodes a whole PNG to find out that it has no EXIF data.
    return not content.startswith(PNG_SIGNATURE) or any(marker in content for marker in PNG_EXIF_MARKERS)


def _parse_orientation(content: bytes) -> int:
    return read_header(io.BytesIO(content)).orientation if _may_have_exif(content) else 1


def read_orientation(source: Source) -> int | None:
    """Return the EXIF orientation of the file of `source`, from 1 to 8, or None if it has no file of its own."""
    with suppress(InputError):
        if content := _read_file(source):
            return _parse_orientation(content)
    return None


def read_original(source: Source, suffix: str) -> bytes | None:
    """Return the file of `source`, or None unless it is one upright image in the format of `suffix`.

    Only the formats that every editor opens qualify, and not every editor applies an EXIF orientation.
    """
    with suppress(InputError):
        if suffix.lower() in FORMAT_BY_SUFFIX and (content := _read_file(source)):
            has_format = open_image(io.BytesIO(content)).format == FORMAT_BY_SUFFIX[suffix.lower()]
            return content if has_format and _parse_orientation(content) == 1 else None
    return None


def read_displayable_original(source: Source, suffix: str) -> bytes | None:
    """Return `read_original(source, suffix)` if it can carry a tag, and a browser shows it as it was decoded.

    A file with GPS coordinates does not qualify, because users publish their results.
    """
    with suppress(InputError), translate_pillow_errors():
        if (content := read_original(source, suffix)) and is_taggable(suffix, content):
            image = open_image(io.BytesIO(content))
            is_deep = image.format == 'PNG' and content[PNG_BIT_DEPTH_OFFSET] > 8
            is_displayable = image.mode in DISPLAYABLE_MODES and not image.has_transparency_data and not is_deep
            has_location = _may_have_exif(content) and ExifTags.IFD.GPSInfo in image.getexif()
            return content if is_displayable and not has_location else None
    return None
