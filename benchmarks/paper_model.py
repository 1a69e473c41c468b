"""Evaluates a trained NASK config with each proposal source, and checks that its warp follows curved words."""

import argparse
import copy
import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import shapely
import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.registry import init_default_scope
from mmengine.runner import Runner

from config_runs import RegionCollector, format_metrics
from nask import NASKInferencer
from nask.apis.loading import build_model
from nask.benchmark.tables import describe_hardware
from nask.evaluation.metrics import RegionPairs
from nask.models import NASK
from nask.models.roi.ribbon_fields import align_ribbons_to_rois, to_complex
from nask.models.roi.sampler import RoITargets, to_roi_tensor
from nask_core.evaluation import protocols
from nask_core.evaluation.comparison import compare_regions
from nask_core.evaluation.threshold import select_score_threshold
from nask_core.geometry.polygons import repair_polygon
from nask_core.geometry.rectangles import compute_min_area_rectangles
from nask_core.geometry.ribbons import fit_ribbons
from nask_core.structures.regions import Regions

KERNEL_THRESHOLD = 0.4
MAX_CURVED_FILL_RATIO = 0.65  # of a word's area to its minimum-area rectangle's


def build_variants(config: Config) -> dict[str, dict]:
    """Return the options to merge into `config` for each model type and proposal source."""
    sources: dict[str, dict] = {config.model.tis_head.proposer.get('source', 'kernel'): {}}
    sources.setdefault('kernel', {'model.tis_head.proposer': {'source': 'kernel', 'threshold': KERNEL_THRESHOLD}})
    return {
        f'{model_type}, {source}': {
            'model.type': model_type,
            'model.fox_head.postprocessor.score_threshold': 0,
            **options,
        }
        for model_type in ('NASK', 'FirstStageAlone')
        for source, options in sources.items()
    }


@torch.no_grad()
def predict_variants(config: Config, weights: Path, split: str) -> dict[str, RegionPairs]:
    """Return the regions of each variant of `config` with `weights` on `split`.

    The variants share one backbone pass, which takes most of the time.
    """
    models, collectors = {}, {}
    for name, options in build_variants(config).items():
        variant_config = copy.deepcopy(config)
        variant_config.merge_from_dict(options)
        models[name], collectors[name] = (
            build_model(variant_config, weights, NASK, 'NASK').to(get_device()),
            RegionCollector(),
        )
    first_model = next(iter(models.values()))
    for batch in Runner.build_dataloader(config[f'{split}_dataloader']):
        data = first_model.data_preprocessor(batch)
        features = first_model.extract_feat(**data)
        for name, model in models.items():
            with patch.object(model, 'extract_feat', return_value=features):
                collectors[name].process(batch, [sample.to_dict() for sample in model.predict(**data)])
    return {name: collector.results for name, collector in collectors.items()}


def predict_variants_cached(config: Config, weights: Path, split: str) -> dict[str, RegionPairs]:
    """Return `predict_variants(config, weights, split)`, cached in a file beside `weights`."""
    path = weights.with_suffix(f'.{split}.json')
    if not path.exists():
        rows = {
            name: [
                [ground_truth.polygons, ground_truth.ignored, predictions.polygons, predictions.scores]
                for ground_truth, predictions in results
            ]
            for name, results in predict_variants(config, weights, split).items()
        }
        path.write_text(json.dumps(rows, default=np.ndarray.tolist))
    return {
        name: [
            (Regions(polygons, ignored=ignored), Regions(predictions, scores=scores))
            for polygons, ignored, predictions, scores in rows
        ]
        for name, rows in json.loads(path.read_bytes()).items()
    }


@torch.no_grad()
def measure_warp_errors(config: Config, weights: Path) -> str:
    """Return a line with `loss_align` of `config` with `weights`, without and with the warp.

    The RoIs are the ground-truth rectangles of the curved validation words.
    """
    model, errors = NASKInferencer(config.filename, weights, dtype=torch.float32).model, []
    extractor = model.roi_extractor
    for batch in Runner.build_dataloader(config.val_dataloader):
        (sample,) = batch['data_samples']
        ground_truth = sample.gt_instances[~sample.gt_instances.ignored]
        rings = [
            ring * sample.scale_factor for ring, _ in map(repair_polygon, ground_truth.polygons) if ring is not None
        ]
        shapes = [shapely.polygons(ring) for ring in rings]
        rings = [
            ring
            for ring, shape in zip(rings, shapes, strict=True)
            if shape.area < MAX_CURVED_FILL_RATIO * shapely.oriented_envelope(shape).area
        ]
        if not rings:
            continue
        features = model.extract_feat(model.data_preprocessor(batch)['inputs'])
        rois = to_roi_tensor([compute_min_area_rectangles(rings)]).to(features.device)
        ribbons = align_ribbons_to_rois(
            to_complex(rois.new_tensor(np.array([fit_ribbons(ring) for ring in rings]))), rois
        )
        targets, pooled = RoITargets(rois, torch.arange(len(rois)).to(rois.device), ribbons), extractor(features, rois)
        unwarped = pooled._replace(warp=extractor.identity.expand_as(pooled.warp))
        losses = [
            float(extractor.module_loss(rois_output, targets)['loss_align']) for rois_output in (unwarped, pooled)
        ]
        errors += [np.divide(losses, extractor.module_loss.weight)] * len(rings)
    return '{} curved words: {:.3f} without the warp, {:.3f} with it'.format(len(errors), *np.mean(errors, 0))


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config')
    parser.add_argument('weights', type=Path)
    parser.add_argument('--only', choices=['warp', 'scores'])
    arguments = parser.parse_args()
    config, weights = Config.fromfile(arguments.config), arguments.weights
    init_default_scope('mmocr')
    print(describe_hardware('cuda' if torch.cuda.is_available() else 'cpu'))
    if arguments.only != 'scores':
        print(measure_warp_errors(config, weights), flush=True)
    if arguments.only != 'warp':
        splits = [predict_variants_cached(config, weights, split) for split in ('val', 'test')]
        print('| Model | Protocol | P | R | H |')
        for name in build_variants(config):
            validation_comparisons, test_comparisons = (compare_regions(results[name]) for results in splits)
            for protocol in (protocols.count_iou_matches, protocols.count_deteval_matches):
                threshold = select_score_threshold(validation_comparisons, protocol)
                cells = format_metrics([protocol(image, threshold) for image in test_comparisons])
                print(f'| {name} | {protocol.__name__} | {cells} |', flush=True)
