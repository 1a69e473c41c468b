"""Encodes ground-truth polygons as FOX's targets, decodes them with the postprocessor, and measures the IoU.

Run as a script, it prints the table in docs/benchmarks.md.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import shapely
import torch
from mmocr.structures import TextDetDataSample

from coo.datasets import read_book, read_split
from nask.models import FOXPostprocessor
from nask.models.module_losses.fox_loss import compute_center_line_target
from nask.models.roi.ribbon_fields import align_ribbons_to_rois, compute_ribbon_field, compute_target_grid, to_complex
from nask.models.roi.sampler import to_roi_tensor
from nask_core.detection.fox_maps import FOXMaps
from nask_core.geometry.polygons import repair_polygon, to_shape
from nask_core.geometry.rectangles import compute_min_area_rectangles
from nask_core.geometry.ribbons import fit_ribbons

PAPER_MAP_SIZE, FAST_MAP_SIZE = (32, 256), (8, 32)


def compute_round_trip_ious(polygons: list[np.ndarray], map_size: tuple[int, int], num_points: int = 8) -> np.ndarray:
    """Return the IoU of each of `polygons` with its decoded version: the score of an error-free network.

    `map_size` is the (rows, columns) of FOX's maps, and `num_points` the number of center points.
    """
    postprocessor = FOXPostprocessor(num_points)
    sample = TextDetDataSample(metainfo={'ori_shape': (10_000, 10_000)})
    ious = []
    for polygon in polygons:
        ring, _ = repair_polygon(polygon)
        candidates = to_complex(torch.from_numpy(fit_ribbons(ring)))[None]
        ribbons = align_ribbons_to_rois(candidates, to_roi_tensor([compute_min_area_rectangles([ring])]))
        points = compute_target_grid(ribbons, map_size)
        field = compute_ribbon_field(ribbons, points)
        maps = FOXMaps(points, compute_center_line_target(field).logit(1e-6), field.scale, field.theta, field.phi)
        decoded_polygons = postprocessor(list(postprocessor.trace(maps, np.ones(1))), sample).polygons
        ground_truth, decoded = (
            to_shape(polygon),
            to_shape(decoded_polygons[0]) if decoded_polygons else shapely.Polygon(),
        )
        ious.append(ground_truth.intersection(decoded).area / ground_truth.union(decoded).area)
    return np.array(ious)


def read_totaltext_polygons(data_directory: Path) -> list[np.ndarray]:
    """Return Total-Text's test polygons in `data_directory`, without the ignored ones."""
    images = json.loads((data_directory / 'totaltext' / 'textdet_test.json').read_bytes())['data_list']
    return [np.array(item['polygon']) for image in images for item in image['instances'] if not item['ignore']]


def read_coo_polygons(data_directory: Path) -> list[np.ndarray]:
    """Return COO's test polygons in `data_directory`."""
    titles = read_split(data_directory / 'coo' / 'books_test.txt')
    books = (read_book(data_directory / 'coo' / 'annotations' / f'{title}.xml') for title in titles)
    return [region.polygon for book in books for page in book.pages for region in page.regions]


def is_vertical(polygon: np.ndarray) -> bool:
    """Return whether the bounding box of `polygon` is at least twice as high as it is wide."""
    width, height = np.ptp(polygon.reshape(-1, 2), axis=0)
    return height >= 2 * width


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path, help='a directory with totaltext/ and coo/')
    data_directory = parser.parse_args().data
    coo = read_coo_polygons(data_directory)
    polygon_sets = {
        'Total-Text': read_totaltext_polygons(data_directory),
        'COO': coo,
        'COO, vertical': list(filter(is_vertical, coo)),
    }
    print('| Test polygons | Count | Maps | IoU above 0.5 | Mean IoU |\n|---|---|---|---|---|')
    for name, polygons in polygon_sets.items():
        for rows, columns in (PAPER_MAP_SIZE, FAST_MAP_SIZE):
            ious = compute_round_trip_ious(polygons, (rows, columns))
            print(f'| {name} | {len(ious):,} | {rows} x {columns} | {(ious > 0.5).mean():.2%} | {ious.mean():.3f} |')
