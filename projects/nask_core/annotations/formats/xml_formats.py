"""XML annotations: CVAT for images, and CTW1500's training set."""

import math
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree

from nask_core.annotations.schema import (
    ImageAnnotations,
    box_to_polygon,
    build_annotation,
    to_annotation,
    to_points,
    to_posix_path,
    to_regions,
    to_size,
)
from nask_core.annotations.shape_conversion import ellipse_to_polygon, rotate_polygon, run_lengths_to_polygon
from nask_core.annotations.text_keys import find_text_key
from nask_core.errors import InputError
from nask_core.io.text_parsing import get_field, to_number


def parse_xml(content: bytes) -> list[ImageAnnotations]:
    """Return the annotations of each image in the XML `content`, whose tags identify its format."""
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two for encodings and entities
        raise InputError(f'invalid XML: {error}') from error
    if root.tag == 'annotations' and root.find('.//segs') is None:
        return _parse_cvat(root)
    if root.tag == 'annotation':
        raise InputError('Pascal VOC XML is not supported; export it as COCO')
    if root.tag not in ('Annotations', 'image') and root.find('.//box') is None:
        raise InputError('unknown XML format; expected CVAT or CTW1500')
    boxes = ((box.findtext('segs') or '', (box.findtext('label') or '').strip()) for box in root.iter('box'))
    annotations = (to_annotation(to_points(coordinates.split(',')), text or None) for coordinates, text in boxes)
    return [ImageAnnotations('ctw1500-xml', to_regions(annotations))]


def _parse_cvat(root: Element) -> list[ImageAnnotations]:
    if root.find('track') is not None:
        raise InputError('the format CVAT for video is not supported; export it as CVAT for images')
    images, text_key = [], find_text_key(map(_get_cvat_attributes, root.iterfind('image/*[@label]')))
    for image in root.findall('image'):
        annotations = [
            build_annotation(
                _parse_cvat_polygon(shape),
                text_key.add_text(_get_cvat_attributes(shape)),
                shape.get('label'),
            )
            for shape in image
            if shape.tag != 'tag'  # a tag applies to the whole image
        ]
        path, size = to_posix_path(get_field(image.attrib, 'name')), to_size(image.get('width'), image.get('height'))
        images.append(
            ImageAnnotations('cvat-xml', to_regions(annotations), path, size, upright=True, warning=text_key.warning)
        )
    return images


def _get_cvat_attributes(shape: Element) -> dict[str, str]:
    return {element.get('name', ''): (element.text or '').strip() for element in shape.findall('attribute')}


def _parse_cvat_polygon(shape: Element) -> np.ndarray:
    def get_numbers(*names: str) -> list[float]:
        return [to_number(get_field(shape.attrib, name), name) for name in names]

    angle = math.radians(to_number(shape.get('rotation') or 0, 'rotation'))
    if shape.tag == 'box':
        return rotate_polygon(box_to_polygon(*get_numbers('xtl', 'ytl', 'xbr', 'ybr')), angle)
    if shape.tag == 'ellipse':
        return rotate_polygon(ellipse_to_polygon(*to_points(get_numbers('cx', 'cy', 'rx', 'ry'))), angle)
    if shape.tag == 'mask':
        left, top, height, width = get_numbers('left', 'top', 'height', 'width')
        run_lengths = [int(to_number(run, 'each value of rle')) for run in get_field(shape.attrib, 'rle').split(',')]
        return to_points(run_lengths_to_polygon(run_lengths, int(height), int(width)) + np.array([left, top]))
    if shape.tag not in ('polygon', 'polyline', 'points'):
        raise InputError(f'the CVAT shape {shape.tag!r:.40} is not supported')
    points = to_points(get_field(shape.attrib, 'points').replace(';', ',').split(','))
    return points if shape.tag == 'polygon' else points[:2]  # polylines and points have no area
