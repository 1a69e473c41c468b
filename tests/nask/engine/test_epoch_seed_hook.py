"""Tests of the random numbers in each epoch, with and without workers, and after resuming."""

import random

import numpy as np
import pytest
import torch
from mmengine.model import BaseModel
from mmengine.runner import Runner

import nask  # noqa: F401
from config_files import read_config
from nask_core.zoo import get_config_directory


class RandomNumberDataset(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return {'inputs': torch.tensor([random.random(), np.random.random(), torch.rand(())], dtype=torch.float64)}


class InputRecorder(BaseModel):
    def __init__(self):
        super().__init__()
        self.weight, self.recorded_inputs = torch.nn.Parameter(torch.ones(())), []

    def forward(self, inputs, mode):
        self.recorded_inputs += inputs[0].tolist()
        return {'loss': self.weight**2}


def record_random_numbers(work_directory, epochs, **loader_options):
    runtime = read_config(get_config_directory() / '_base_/runtime.py')
    runner = Runner(
        InputRecorder(),
        str(work_directory),
        train_dataloader=dict(
            runtime.workers, dataset=RandomNumberDataset(), sampler=dict(type='DefaultSampler'), **loader_options
        ),
        train_cfg=dict(by_epoch=True, max_epochs=epochs),
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.1)),
        resume=True,
        **{key: runtime[key] for key in ('default_hooks', 'default_scope', 'randomness', 'visualizer')},
    )
    return runner.train().recorded_inputs


@pytest.mark.parametrize(
    'loader_options', [dict(num_workers=0), dict(num_workers=1), dict(num_workers=1, persistent_workers=False)], ids=str
)
def test_hook_gives_each_epoch_different_random_numbers(loader_options, tmp_path):
    numbers = record_random_numbers(tmp_path, 2, **loader_options) + record_random_numbers(
        tmp_path, 4, **loader_options
    )
    epochs = [set(numbers[start : start + 6]) for start in range(0, 24, 6)]
    assert len(numbers) == 24
    assert len(set.union(*epochs)) == sum(map(len, epochs))


def test_resumed_run_matches_uninterrupted_run_without_workers(tmp_path):
    resumed_numbers = record_random_numbers(tmp_path / 'resumed', 1, num_workers=0) + record_random_numbers(
        tmp_path / 'resumed', 3, num_workers=0
    )
    assert resumed_numbers == record_random_numbers(tmp_path / 'uninterrupted', 3, num_workers=0)
