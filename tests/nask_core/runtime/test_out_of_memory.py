"""A failed allocation fails only its source. Each library is asked for more than the address space holds."""

import weakref
from collections import Counter
from pathlib import PurePosixPath

import cv2
import numpy as np
import pytest
import torch

from nask_core.io.sources import Source
from nask_core.runtime.executor import process_sources
from nask_core.runtime.onnx_model import OnnxGraph

MESSAGE = 'source 1: needs more memory than is free'


def allocate_in_onnx_runtime():
    helper = pytest.importorskip('onnx.helper')
    shape, output = helper.make_tensor_value_info('shape', 7, [1]), helper.make_tensor_value_info('output', 1, None)
    graph = helper.make_graph([helper.make_node('ConstantOfShape', ['shape'], ['output'])], 'fill', [shape], [output])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid('', 17)])
    OnnxGraph(model.SerializeToString(), 1)(shape=np.array([2**56]))


def allocate_in_wrapper():
    try:
        np.empty(2**58)
    except MemoryError as error:
        raise RuntimeError('inference failed') from error


ALLOCATORS = {
    'numpy': lambda: np.empty(2**58),
    'opencv': lambda: cv2.resize(np.zeros((2, 2), np.uint8), (2**29, 2**29)),
    'onnxruntime': allocate_in_onnx_runtime,
    'torch': lambda: torch.empty(2**58),
    'wrapped': allocate_in_wrapper,
}


def run_sources(run_step, **options):
    """Return the results of three sources, calling `run_step(step_name, number)` to read, predict and write."""
    sources = [
        Source(f'source {number}', PurePosixPath(), '', lambda number=number: run_step('read', number))
        for number in range(3)
    ]
    outcomes = process_sources(
        sources,
        lambda batch: (run_step('predict', outcome.content) for outcome in batch),
        lambda outcome: run_step('write', outcome.result),
        **options,
    )
    return [outcome.result for outcome in outcomes]


@pytest.mark.parametrize('options', [{}, {'batch_size': 3}, {'workers': 2}], ids=str)
@pytest.mark.parametrize('failing_step', ['read', 'predict', 'write'])
@pytest.mark.parametrize('library', ALLOCATORS)
def test_failed_allocation_fails_only_its_source(library, failing_step, options):
    def run_step(step_name, number):
        if (step_name, number) == (failing_step, 1):
            ALLOCATORS[library]()
        return number

    assert [*map(str, run_sources(run_step, **options))] == ['0', MESSAGE, '2']


@pytest.mark.parametrize('options', [{'batch_size': 3}, {'workers': 2}], ids=str)
def test_source_is_retried_after_competing_for_memory(options):
    call_counts = Counter()

    def run_step(step_name, number):
        call_counts[step_name, number] += 1
        if (step_name, number, call_counts[step_name, number]) == ('predict', 1, 1):
            raise MemoryError
        return number

    assert run_sources(run_step, **options) == [0, 1, 2]


@pytest.mark.parametrize('failing_step', ['read', 'predict', 'write'])
def test_memory_error_does_not_keep_arrays_alive(failing_step):
    references = []

    def run_step(step_name, number):
        if (step_name, number) == (failing_step, 1):
            array = np.zeros(1)
            references.append(weakref.ref(array))
            raise MemoryError
        return number

    results = run_sources(run_step)
    assert (str(results[1]), references[0]()) == (MESSAGE, None)


def test_file_name_is_not_mistaken_for_failed_allocation(tmp_path):
    results = run_sources(lambda step_name, number: (tmp_path / 'out of memory').read_bytes())
    assert str(results[0]) == 'source 0: No such file or directory'
