"""Rehearses `make benchmark-gpu` on the CPU, in this process, since importing torch again would take longer."""

import runpy
from pathlib import Path

import pytest

BENCHMARK_DIRECTORY = Path(__file__).parents[1] / 'benchmarks'
REHEARSAL_ARGUMENTS = ['--device', 'cpu', '--rehearse']


@pytest.fixture
def benchmark_script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)
    return runpy.run_path(str(BENCHMARK_DIRECTORY / 'gpu.py'))


@pytest.mark.one_stack
def test_rehearsal_passes_and_prints_each_table(benchmark_script, capsys):
    exit_status = benchmark_script['main'](REHEARSAL_ARGUMENTS)
    output = capsys.readouterr().out
    assert exit_status == 0, output
    assert output.count('\n|---|') == len(benchmark_script['SECTIONS'])


def test_wrong_kernel_fails_its_section_and_later_sections_run(benchmark_script, monkeypatch, capsys):
    kernel_benchmark = benchmark_script['geoalign_speed']
    geo_align = kernel_benchmark.geo_align
    monkeypatch.setattr(kernel_benchmark, 'geo_align', lambda *arguments: 1.01 * geo_align(*arguments))
    benchmark_script['SECTIONS']['training'] = lambda workload: print('later section')
    assert benchmark_script['main']([*REHEARSAL_ARGUMENTS, '--sections', 'kernel', 'training']) == 1
    output = capsys.readouterr().out
    assert 'later section' in output
    assert output.endswith('Failed: kernel\n')
