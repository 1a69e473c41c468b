"""Choose the resolution at which to render a PDF page, from its images and its text.

Lengths are in points, and a scale is in pixels per point. The caller must hold the PDFium lock.
"""

import ctypes
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium

from nask_core.errors import InputError
from nask_core.io.images import check_image_size

POINTS_PER_INCH = 72
DEFAULT_SCALE = 200 / POINTS_PER_INCH
MIN_SCAN_SCALE = 36 / POINTS_PER_INCH  # an image of lower resolution is a page background
MAX_RENDERED_PIXELS = 70_000_000
MAX_RENDERED_SIDE = 2**16
# Some programs store a scan at one point per pixel. Its overlay needs no more pixels than A3 has at `DEFAULT_SCALE`.
MAX_OVERLAY_PIXELS = 8_000_000

# Total areas of images, as fractions of the page's area.
MIN_IMAGE_COVERAGE = 0.05  # so that a logo does not set the resolution
MIN_SCAN_COVERAGE = 0.5
MAX_SCAN_COVERAGE = 1.5  # above it, the scan has layers, whose masks have a resolution that PDFium does not report
SCALE_TOLERANCE = 1.2  # scales within this ratio count as equal

MIN_FONT_PIXELS = 16
MIN_FONT_SIZE = 2  # smaller text is not meant to be read
RECTANGLE_SEGMENT_COUNT = 5
MAX_INSPECTED_OBJECTS = 50_000


@dataclass
class _PageContent:
    images: list[tuple[float, float]] = field(default_factory=list)  # the scale and the area of each
    font_sizes: list[float] = field(default_factory=list)  # of visible text
    has_paths: bool = False  # other than lines and rectangles, so possibly text that was converted to outlines


def compute_render_scale(page: pypdfium2.PdfPage) -> float:
    """Return the pixels per point at which to render `page`. A plain scan keeps its own resolution."""
    width, height = page.get_size()
    if not (0 < width < math.inf and 0 < height < math.inf):
        raise InputError('has no usable size')
    page_area, content = max(width * height, 1), _inspect_content(page)
    coverage = scale = 0.0
    for image_scale, image_area in sorted(content.images, reverse=True):
        coverage += min(image_area / page_area, 1)  # a scan may consist of many strips
        if not scale and coverage >= MIN_IMAGE_COVERAGE:
            scale = image_scale
    if coverage <= MIN_SCAN_COVERAGE or scale < MIN_SCAN_SCALE:
        scale = max(scale, DEFAULT_SCALE)
    elif (
        content.font_sizes
        or content.has_paths
        or pdfium.FPDFPage_GetAnnotCount(page) > 0
        or coverage > MAX_SCAN_COVERAGE
        or max(content.images)[0] > scale * SCALE_TOLERANCE
    ):
        scale = max(scale, min(DEFAULT_SCALE, math.sqrt(MAX_OVERLAY_PIXELS / page_area)))
    scale = max([scale, *(MIN_FONT_PIXELS / size for size in content.font_sizes if size >= MIN_FONT_SIZE)])
    max_scale = min(math.sqrt(MAX_RENDERED_PIXELS / page_area), MAX_RENDERED_SIDE / max(width, height, 1))
    return min(scale, max_scale) * (1 - 1e-6)  # PDFium rounds sizes up


def _inspect_content(page: pypdfium2.PdfPage) -> _PageContent:
    content = _PageContent()
    for page_object, matrix in islice(_walk_objects(page), MAX_INSPECTED_OBJECTS):
        area_scale = abs(matrix.a * matrix.d - matrix.b * matrix.c)
        if not 0 < area_scale < math.inf:
            continue
        x_length, y_length = math.hypot(matrix.a, matrix.b), math.hypot(matrix.c, matrix.d)
        if page_object.type == pdfium.FPDF_PAGEOBJ_IMAGE and all(size := page_object.get_px_size()):
            check_image_size(*size)
            # An image fills the unit square. A fax has oblong pixels, and keeps its higher resolution.
            lower, higher = sorted((size[0] / x_length, size[1] / y_length))
            scale = higher if higher > lower * SCALE_TOLERANCE else math.sqrt(lower * higher)
            content.images.append((scale, area_scale))
        elif page_object.type == pdfium.FPDF_PAGEOBJ_TEXT:
            # A searchable scan has a layer of invisible text.
            if pdfium.FPDFTextObj_GetTextRenderMode(page_object) != pdfium.FPDF_TEXTRENDERMODE_INVISIBLE:
                font_size = ctypes.c_float()
                pdfium.FPDFTextObj_GetFontSize(page_object, font_size)
                content.font_sizes.append(abs(font_size.value) * area_scale / x_length)
        elif page_object.type == pdfium.FPDF_PAGEOBJ_PATH:
            content.has_paths |= pdfium.FPDFPath_CountSegments(page_object) > RECTANGLE_SEGMENT_COUNT
    return content


def _walk_objects(page: pypdfium2.PdfPage) -> Iterator[tuple[Any, pypdfium2.PdfMatrix]]:
    """Yield each object of `page`, including those in Form XObjects, with its transform to the page's coordinates."""
    # PDFium gives a matrix relative to the enclosing form, and lists a form directly before its content.
    form_matrices = {0: pypdfium2.PdfMatrix()}  # by nesting level
    for page_object in page.get_objects():
        if page_object.type != pdfium.FPDF_PAGEOBJ_SHADING:  # which has no matrix
            matrix = page_object.get_matrix().multiply(form_matrices[page_object.level])
            form_matrices[page_object.level + 1] = matrix
            yield page_object, matrix
