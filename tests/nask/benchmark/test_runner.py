"""Tests for the reports and tables, with fake detectors."""

import csv
import hashlib
import json
import shutil

import pytest

from nask.benchmark import runner
from nask.benchmark.datasets import read_dataset
from nask.benchmark.detectors import TimedDetector
from nask.benchmark.latex_tables import escape_latex
from nask.benchmark.rows import BenchmarkRow
from nask_core.errors import InputError, ModelError
from nask_core.structures.regions import Regions


class FakeDetector(TimedDetector):
    """Returns the first `region_count` ground-truth regions of each image of `dataset`, or fails if that is None."""

    setting, parameter_count, input_size = 'fake', 2_500_000, None

    def __init__(self, dataset, region_count, directory):
        super().__init__()
        self.polygons = {sample.path.name: sample.ground_truth.polygons for sample in dataset.test_samples}
        self.region_count, self.weights_path = region_count, directory / f'{region_count}.pth'
        self.weights_path.write_text(str(region_count))

    def detect_regions(self, path):
        if self.region_count is None:
            raise RuntimeError('out of memory')
        self.input_size = 96, 64
        polygons = self.polygons[path.name][: self.region_count]
        return Regions(polygons, scores=[0.9] * len(polygons))

    def count_flops(self, paths):
        if self.region_count == 1:
            raise RuntimeError('untraceable')
        return 4.5e9


@pytest.fixture(autouse=True)
def skip_plot(monkeypatch):
    monkeypatch.setattr(runner, 'write_plot', lambda path, report: None)  # slow, and the command's tests draw it


@pytest.fixture
def dataset(synthetic_dataset):
    """Four images with 2, 2, 3 and 1 words."""
    return read_dataset(synthetic_dataset / 'textdet_test.json')


@pytest.fixture
def build_fake_row(dataset, tmp_path):
    def build_row(name, *region_counts, **options):
        return BenchmarkRow(name, [FakeDetector(dataset, count, tmp_path) for count in region_counts], **options)

    return build_row


def read_csv(directory):
    with (directory / 'table.csv').open(encoding='utf-8-sig', newline='') as file:
        return list(csv.DictReader(file))


def test_tables_have_seed_statistics_and_escaped_names(build_fake_row, dataset, tmp_path):
    rows = [build_fake_row('=A1,"x"', 3), build_fake_row('[ours]_50% & co', 1, 2)]
    markdown, failures = runner.run_benchmark(rows, [dataset], tmp_path)
    assert not failures
    assert 'cannot be counted: untraceable' in markdown

    baseline, seeds = read_csv(tmp_path)
    assert (baseline['detector'], baseline['iou_hmean'], baseline['iou_difference']) == ('\'=A1,"x"', '100.0', '')
    assert (baseline['flops'], seeds['flops']) == ('4500000000', '')
    # The seeds find 4 and 7 of the 8 words.
    assert (seeds['deteval_recall'], seeds['deteval_recall_std'], seeds['iou_difference']) == (
        '68.75',
        '26.517',
        '-20.0',
    )
    assert seeds['weights_sha256'].split() == [hashlib.sha256(content).hexdigest() for content in (b'1', b'2')]

    latex = (tmp_path / 'table.tex').read_text()
    assert latex.count(r'\begin{tabular}') == 4
    assert r'96$\times$64 & 100.0 & 100.0 & \textbf{100.0} & - & ' in latex
    assert (
        r'{[}ours{]}\_50\% \& co ($n=2$) & 96$\times$64 & 100.0$\pm$0.0 & 68.8$\pm$26.5 & 80.0$\pm$18.9 & $-20.0~['
        in latex
    )


def test_each_dataset_has_separate_rows_baseline_and_report(build_fake_row, dataset, tmp_path):
    other = read_dataset(shutil.copytree(dataset.path.parent, tmp_path / dataset.name) / dataset.path.name, limit=2)
    rows = [
        build_fake_row('broken', 3, None, dataset_paths=[other.path]),
        build_fake_row('ours', 3, dataset_paths=[dataset.path]),
        build_fake_row('ours', 1, dataset_paths=[other.path]),
        build_fake_row('ours', 2),
    ]
    _, (failure,) = runner.run_benchmark(rows, [dataset, other], tmp_path / 'output')
    assert failure.startswith('broken failed on ') and failure.endswith('None.pth: out of memory')
    assert [(line['dataset'], line['detector'], line['iou_difference']) for line in read_csv(tmp_path / 'output')] == [
        (dataset.name, 'ours', ''),
        (dataset.name, 'ours (4)', '-6.667'),
        (f'{dataset.name} (2)', 'ours', ''),
        (f'{dataset.name} (2)', 'ours (4)', '33.333'),
    ]
    report_paths = sorted((tmp_path / 'output').glob('*/report.json'))
    assert [json.loads(path.read_bytes())['images'] for path in report_paths] == [4, 2]
    with pytest.raises(InputError, match=r'table\.tex already exists'):
        runner.run_benchmark(rows[-1:], [dataset], tmp_path / 'output')


def test_unknown_dataset_path_is_rejected(build_fake_row, dataset, tmp_path):
    with pytest.raises(InputError, match='data= of ours must be one of the DATA arguments'):
        runner.run_benchmark([build_fake_row('ours', 1, dataset_paths=[tmp_path])], [dataset], tmp_path)


def test_identical_checkpoints_are_not_seeds(build_fake_row):
    with pytest.raises(ModelError, match='are identical'):
        build_fake_row('ours', 1, 2, 1)


def test_escape_latex_neutralizes_commands_and_line_breaks():
    assert escape_latex('\\input{a}\n\n^^5c~$#\x00<') == (
        r'\textbackslash{}input\{a\} \textasciicircum{}\textasciicircum{}5c\textasciitilde{}\$\# \textless{}'
    )
