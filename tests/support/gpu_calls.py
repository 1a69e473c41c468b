"""Counts the kernel launches and host synchronizations of a training step and of an image, on the fake CUDA device."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import fake_cuda

fake_cuda.install_fake_device()

from mmengine import Config  # noqa: E402
from mmengine.hooks import Hook  # noqa: E402
from mmengine.runner import Runner  # noqa: E402

from fake_cuda.tensors import launches, syncs  # noqa: E402
from nask import NASKInferencer  # noqa: E402

STEP_COUNT = 3  # the first two initialize the optimizer's state


def print_call_counts(name: str, line_count: int, divisor: int = 1) -> None:
    """Print the table row `name` with the counts over `divisor`, and the `line_count` lines with the most calls."""
    print(f'| {name} | {launches.total() / divisor:.0f} | {round(syncs.total() / divisor, 1):g} |', flush=True)
    if line_count:
        print(*(Counter(counter).most_common(line_count) for counter in (launches, syncs)), sep='\n')


class CallCountHook(Hook):
    """Prints the call counts of the last training step."""

    priority = 'LOWEST'

    def __init__(self, line_count: int) -> None:
        self.line_count = line_count

    def after_train_iter(self, runner: Runner, *args: object, **kwargs: object) -> None:
        if runner.iter == STEP_COUNT - 1:
            print_call_counts('A training step', self.line_count)
        launches.clear()
        syncs.clear()


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config', help='a NASK config whose training data exists')
    parser.add_argument('weights', help='trained weights for it, so that words are detected')
    parser.add_argument('images', type=Path, nargs='+')
    parser.add_argument('--lines', type=int, default=0, help='list this many of the source lines with the most calls')
    arguments = parser.parse_args()
    print('| | Launches | Syncs |')
    with tempfile.TemporaryDirectory() as work_directory:
        config = Config.fromfile(arguments.config)
        config.update(work_dir=work_directory, load_from=arguments.weights, log_level='ERROR')
        config.update(val_cfg=None, val_dataloader=None, val_evaluator=None, param_scheduler=None)
        config.train_cfg = {'by_epoch': False, 'max_iters': STEP_COUNT}
        config.train_dataloader.update(num_workers=0, pin_memory=False)
        config.default_hooks.checkpoint = None
        config.model.backbone.pretrained = False
        config.optim_wrapper.update(type='AmpOptimWrapper', loss_scale={'init_scale': 64})
        runner = Runner.from_cfg(config)
        runner.register_hook(CallCountHook(arguments.lines))
        runner.train()
    images = arguments.images
    for short_side, batch_size in (640, 1), (640, len(images)), (None, len(images)):
        inferencer = NASKInferencer(arguments.config, arguments.weights, 'cuda', short_side=short_side)
        launches.clear()
        syncs.clear()
        inferencer(images, batch_size=batch_size, progress_bar=False)
        name = f'An image, in batches of {batch_size}, {"at one scale" if short_side else "multi-scale"}'
        print_call_counts(name, arguments.lines, len(images))
