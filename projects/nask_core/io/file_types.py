"""Supported and unsupported input types, by file suffix."""


def _parse_suffixes(names: str) -> frozenset[str]:
    return frozenset(f'.{name}' for name in names.split())


IMAGE_SUFFIXES = _parse_suffixes(
    'apng avif bmp gif heic heif hif jfif jp2 jpe jpeg jpg pbm pgm png pnm ppm tif tiff webp'
)
ARCHIVE_SUFFIXES = _parse_suffixes('cbz zip')
PDF_SUFFIX, EPUB_SUFFIX = '.pdf', '.epub'
EPUB_CONTAINER_PATH = 'META-INF/container.xml'  # identifies an EPUB that has no suffix
DOCUMENT_SUFFIXES = frozenset({PDF_SUFFIX, EPUB_SUFFIX})

NOT_A_ZIP_MESSAGE = 'is not a zip file; if it is a RAR, unpack it'
_UNSUPPORTED_SUFFIXES_BY_MESSAGE = {
    'is an unsupported archive format; unpack it, or save it as a CBZ': _parse_suffixes(
        '7z cb7 cba cbr cbt lzh rar tar tgz'
    ),
    'is an unsupported e-book format; convert it to a PDF or a CBZ': _parse_suffixes('azw azw3 djv djvu mobi xps'),
    'is a video; save its frames as images, with ffmpeg for instance': _parse_suffixes(
        '3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts ogv webm wmv'
    ),
    'is an unsupported image format; save it as a PNG or a JPEG': _parse_suffixes(
        'ai arw clip cr2 cr3 dds dng emf eps exr hdr ico j2k jxl jxr kra nef orf pcx psb psd qoi raf rw2 svg tga '
        'wmf xcf'
    ),
}
# Maps the suffix of an unsupported input type to an error message that suggests a conversion.
UNSUPPORTED_SUFFIX_MESSAGES = {
    suffix: message for message, suffixes in _UNSUPPORTED_SUFFIXES_BY_MESSAGE.items() for suffix in suffixes
}
