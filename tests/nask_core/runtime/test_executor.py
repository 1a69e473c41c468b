import itertools
import threading
from pathlib import PurePosixPath

import pytest

from nask_core.errors import InputError
from nask_core.io.sources import Source
from nask_core.runtime.executor import process_sources


def make_source(number, load=None):
    return Source(f'source {number}', PurePosixPath(str(number)), '', load or (lambda: number))


def predict_double(batch):
    return [InputError('unusable') if outcome.content == 2 else 2 * outcome.content for outcome in batch]


@pytest.mark.parametrize(('batch_size', 'workers'), [(1, 1), (3, 1), (1, 3), (2, 2)])
def test_process_sources_yields_failures_in_order_and_continues(batch_size, workers, tmp_path):
    def write_result(outcome):
        (tmp_path / ('missing/a' if outcome.content == 3 else 'a')).touch()
        return outcome.result + 1

    sources = [make_source(0), make_source(1, (tmp_path / 'missing').read_bytes), *map(make_source, range(2, 6))]
    outcomes = process_sources(sources, predict_double, write_result, batch_size, workers)
    assert [str(outcome.result) for outcome in outcomes] == [
        '1',
        'source 1: No such file or directory',
        'unusable',
        'source 3: cannot write its result: No such file or directory',
        '9',
        '11',
    ]


def test_process_sources_runs_workers_concurrently_with_bounded_prefetch():
    second_finished, started_numbers = threading.Event(), []

    def predict_batch(batch):
        (number,) = (outcome.content for outcome in batch)
        started_numbers.append(number)
        assert number or second_finished.wait(30)
        second_finished.set()
        return [number]

    for number, outcome in enumerate(process_sources([*map(make_source, range(40))], predict_batch, workers=2)):
        assert outcome.result == number
        assert len(started_numbers) <= number + 4


def test_process_sources_does_not_prefetch_iterator():
    numbers = itertools.count(3)
    outcomes = process_sources(map(make_source, numbers), predict_double, workers=4)
    assert (next(outcomes).result, next(numbers)) == (6, 4)


def test_process_sources_propagates_unexpected_exception():
    with pytest.raises(ZeroDivisionError):
        list(process_sources([make_source(0), make_source(1)], lambda batch: [1 / 0], workers=2))
