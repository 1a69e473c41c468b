"""The training section of `gpu.py`: the time of one optimizer step, without data loading."""

import math
from collections.abc import Callable
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.optim import build_optim_wrapper
from mmengine.runner import set_random_seed
from mmocr.registry import MODELS

from gpu_workload import DBNET_CONFIG, Workload
from nask.apis.weights import load_weights
from nask_core import zoo
from nask_core.annotations.schema import to_instance
from timing import format_times, measure_milliseconds

LOSS_SCALE = 64  # with the default, overflows would skip the optimizer in the first steps


def build_batch(config: Config, workload: Workload) -> dict[str, Any]:
    """Return one batch of crops of the photos of `workload`, from the training pipeline of `config`."""
    set_random_seed(0)
    _, *steps = config.train_dataloader.dataset.pipeline
    steps = [dict(step, size=workload.crop_side) if step.type == 'RandomTextCrop' else step for step in steps]
    pipeline, samples = Compose([{'type': 'LoadImage'}, *steps]), []
    for photo in islice(cycle(workload.photos), workload.crop_count):
        instances = [to_instance(np.asarray(polygon), None, False) for polygon in photo.polygons]
        samples.append(pipeline({'img_path': photo.path, 'instances': instances}))
    return pseudo_collate(samples)


def build_training_step(config: Config, workload: Workload) -> Callable[[], None]:
    """Return a function that trains the model of `config` for one step on a fixed batch of `workload`."""
    model, batch = MODELS.build(config.model), build_batch(config, workload)
    if config.model.type == 'NASK':  # untrained weights would give the second stage no proposals
        load_weights(model, zoo.get_pretrained_model('nask-fast').weights)
    model.to(workload.device, memory_format=torch.channels_last).train()
    config.optim_wrapper.optimizer.lr = 1e-6  # keeps the proposals the same from step to step
    if workload.device == 'cuda':
        config.optim_wrapper.update(type='AmpOptimWrapper', loss_scale={'init_scale': LOSS_SCALE})
    optimizer = build_optim_wrapper(model, config.optim_wrapper)

    def run_step() -> None:
        if not math.isfinite(loss := model.train_step(dict(batch), optimizer)['loss'].item()):
            raise RuntimeError(f'the loss is {loss}')

    return run_step


def report_training(workload: Workload) -> None:
    """Print the time of a training step of `nask-fast` and of DBNet-R18 for `workload`."""
    precision = 'float16 `--amp`' if workload.device == 'cuda' else 'float32'
    print(
        f'Milliseconds per step on {workload.crop_count} crops of {workload.crop_side} pixels, in {precision}, without '
        f"data loading; median (quartiles) of {workload.run_count}. MMOCR builds DBNet's targets within the step, "
        "whereas NASK's maps come from the loader.\n\n| Model | Optimizer | Step |\n|---|---|---|"
    )
    for name, stem in ('`nask-fast`', zoo.get_pretrained_model('nask-fast').config.stem), ('DBNet-R18', DBNET_CONFIG):
        config = workload.read_config(stem)
        run_step = build_training_step(config, workload)
        times = measure_milliseconds(run_step, workload.run_count, workload.device, min(workload.run_count - 1, 3))
        print(f'| {name} | {config.optim_wrapper.optimizer.type} | {format_times(times)} |')
