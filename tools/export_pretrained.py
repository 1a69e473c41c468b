"""Exports the pretrained models' weights to ONNX. Run it in a clone whenever those weights change."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from coo.apis.export import export_model
from coo.datasets.pages import read_labeled_pages
from nask.export.graph_editing import optimize_graph
from nask.export.onnx_export import OnnxExport
from nask.export.quantization import extract_first_stage, quantize_detector, quantize_graph, sample_evenly
from nask.export.weight_sharing import share_weights
from nask_core import zoo
from nask_core.annotations.loading import read_annotations
from nask_core.comics.recognition.canvas import render_views
from nask_core.io.images import read_stored_pixels
from nask_core.io.planning import plan_sources

PHOTO_ANNOTATIONS = [Path('data', name, 'textdet_train.json') for name in ('totaltext', 'icdar2015')]
PAGE_ANNOTATIONS = [Path('data', 'manga', 'textdet_train.json')]
MAX_CALIBRATION_REGIONS = 64


def list_image_paths(annotation_paths: Sequence[Path]) -> list[Path]:
    """Return the paths of the images in the files `annotation_paths`."""
    return [
        path.parent / image.annotations.image for path in annotation_paths for image in read_annotations(path).images
    ]


def generate_canvas_feeds(export: OnnxExport, annotation_paths: Sequence[Path]) -> Iterator[dict[str, np.ndarray]]:
    """Yield the inputs of the recognizer `export` for a sample of the regions in the files `annotation_paths`."""
    pages = [page for path in annotation_paths for page in read_labeled_pages(path)]
    regions = [(page.path, polygon) for page in pages for polygon in page.effects.polygons]
    for path, polygon in sample_evenly(regions, MAX_CALIBRATION_REGIONS):
        yield {'canvases': render_views(read_stored_pixels(path), polygon, export.settings['views'])[0]}


def export_pretrained_model(name: str, arguments: argparse.Namespace) -> None:
    """Write the graph of the pretrained model `name`, as the command line's `arguments` specify."""
    export = export_model(name, None)
    task = export.settings['task']
    if task == zoo.DETECTION:
        if not arguments.float32:
            annotation_paths = arguments.pages if name == 'nask-comic' else arguments.photos
            quantize_detector(export, plan_sources(list_image_paths(annotation_paths)), fold_weights=False)
        export.graph = extract_first_stage(export.graph)  # the metadata has the second stage
    elif task == zoo.RECOGNITION and not arguments.float32:
        export.graph = quantize_graph(export.graph, generate_canvas_feeds(export, arguments.pages))
        export.settings['precision'] = 'int8'
    else:
        export.graph = optimize_graph(export.graph)
    if name == zoo.DEFAULT_MODELS[zoo.DETECTION]:  # its own copy of the weights is small, and loads faster
        export.graph = optimize_graph(export.graph)
    else:
        share_weights(export)
    export.convert_weights_to_float16()
    export.write(arguments.out / f'{name}.onnx')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('names', nargs='+', choices=zoo.list_pretrained_models())
    for flag, default in (('--photos', PHOTO_ANNOTATIONS), ('--pages', PAGE_ANNOTATIONS)):
        parser.add_argument(flag, type=Path, nargs='+', default=default, help="to calibrate int8, in MMOCR's JSON")
    parser.add_argument('--float32', action='store_true', help='do not quantize a detector or a recognizer')
    parser.add_argument('--out', type=Path, default=zoo.ONNX_DIRECTORY, help='the output directory, for a trial')
    arguments = parser.parse_args()
    for name in arguments.names:
        export_pretrained_model(name, arguments)
