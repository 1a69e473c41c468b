"""Tests of `SafeCheckpointHook`."""

import os
import pickle
from pathlib import Path

import pytest
import torch
from mmengine.runner import Runner

from nask.apis.weights import read_weights
from nask_core.zoo import resolve_config_and_weights
from synthetic_data import FAST_CONFIG, build_smoke_config


@pytest.fixture
def run_training(synthetic_dataset, tmp_path):
    def run_epochs(epochs, **options):
        config = build_smoke_config(FAST_CONFIG, synthetic_dataset, tmp_path / 'run', epochs)
        config.update(options)
        runner = Runner.from_cfg(config)
        runner.train()
        return runner

    return run_epochs


@pytest.mark.parametrize('interrupted_write', [1, 4], ids=['new file', 'overwrite'])
@pytest.mark.one_stack
def test_resume_uses_last_complete_checkpoint_after_interrupted_write(
    run_training, tmp_path, monkeypatch, interrupted_write
):
    run_training(1)
    checkpoint = torch.load(tmp_path / 'run' / 'epoch_1.pth', weights_only=False)
    checkpoint['message_hub']['runtime_info']['best_score'] = -1  # so the next validation is the best, and saves twice
    torch.save(checkpoint, tmp_path / 'run' / 'epoch_1.pth')
    written_paths = []

    def write_file(self, content, path):
        written_paths.append(path)
        Path(path).write_bytes(content[: 100 if len(written_paths) == interrupted_write else None])
        if len(written_paths) == interrupted_write:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr('mmengine.fileio.LocalBackend.put', write_file)
        run_training(2, resume=True)
    assert 'epoch_2.pth' in Path(written_paths[-1]).name and 'best' not in Path(written_paths[-1]).name
    (tmp_path / 'run' / 'last_checkpoint').write_text('')  # as if killed while writing that too
    runner = run_training(3, resume=True)
    assert Path(runner._load_from).name == ('epoch_1.pth' if interrupted_write == 1 else 'epoch_2.pth')
    assert runner.epoch == 3


@pytest.mark.parametrize('load_from', ['nask://nask-fast', 'initial.pth'])
def test_fine_tuning_resumes_from_last_checkpoint_instead_of_load_from(run_training, tmp_path, monkeypatch, load_from):
    monkeypatch.chdir(tmp_path)
    torch.save(
        {'state_dict': read_weights(resolve_config_and_weights(None, None)[1]), 'meta': {'epoch': 0, 'iter': 0}},
        'initial.pth',
    )
    assert (
        run_training(1, load_from=load_from, resume=True).epoch == 1
    )  # without a checkpoint, training starts at epoch 0
    modification_time = Path('run/epoch_1.pth').stat().st_mtime_ns
    runner = run_training(2, load_from=load_from, resume=True)
    assert (Path(runner._load_from).name, runner.epoch) == ('epoch_1.pth', 2)
    assert Path('run/epoch_1.pth').stat().st_mtime_ns == modification_time


def test_resume_from_untrusted_checkpoint_executes_and_deletes_nothing(run_training, tmp_path):
    run_training(1)
    (tmp_path / 'best_thesis.txt').touch()
    checkpoint = torch.load(tmp_path / 'run' / 'epoch_1.pth', weights_only=False)
    checkpoint['meta']['config'] = checkpoint['meta']['cfg'] = f'open({str(tmp_path / "created")!r}, "w").close()'
    checkpoint['message_hub']['runtime_info'].update(best_ckpt=str(tmp_path / 'best_thesis.txt'), best_score=-1)
    torch.save(checkpoint, tmp_path / 'run' / 'epoch_1.pth')
    run_training(2, resume=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ['best_thesis.txt', 'run']


def test_load_from_rejects_pickled_code(run_training, tmp_path):
    class MkdirPayload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / 'created'),)

    torch.save({'state_dict': MkdirPayload()}, tmp_path / 'untrusted.pth')
    with pytest.raises(pickle.UnpicklingError):
        run_training(1, load_from=str(tmp_path / 'untrusted.pth'))
    assert not (tmp_path / 'created').exists()
