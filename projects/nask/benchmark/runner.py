"""Benchmarks several rows on one or more datasets, and writes the reports and the paper's tables."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nask.benchmark.csv_table import to_csv
from nask.benchmark.datasets import BenchmarkDataset
from nask.benchmark.latex_tables import to_latex
from nask.benchmark.measurement import measure_row
from nask.benchmark.plots import write_plot, write_worst_images
from nask.benchmark.rows import BenchmarkRow
from nask.benchmark.tables import describe_hardware, to_markdown
from nask_core.errors import InputError, ModelError
from nask_core.io.atomic_write import check_paths_absent, write_atomically, write_json

OUTPUT_NAMES = ('table.tex', 'table.csv', 'report.md', 'report.json', 'accuracy_speed.png', 'worst', 'configs')


def run_benchmark(
    rows: Sequence[BenchmarkRow], datasets: Sequence[BenchmarkDataset], output_directory: Path, device: str = 'cpu'
) -> tuple[str, list[str]]:
    """Return the Markdown reports on `rows` for all `datasets`, and an error message for each row that failed.

    Args:
        output_directory: Receives the tables, and the report. With several datasets, each report has a subdirectory.
        device: The device to name in the report.
    """
    _validate_dataset_paths(rows, datasets)
    dataset_names = _make_unique({number: dataset.name for number, dataset in enumerate(datasets, 1)})
    directories = [
        output_directory / _build_file_stem(number, dataset.name) if len(datasets) > 1 else output_directory
        for number, dataset in enumerate(datasets, 1)
    ]
    check_paths_absent(output_directory / name for name in OUTPUT_NAMES)
    check_paths_absent(directory for directory in directories if directory != output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)

    reports: list[dict[str, Any]] = []
    failures = []
    for dataset, dataset_name, directory in zip(datasets, dataset_names.values(), directories, strict=True):
        report: dict[str, Any] = {
            'dataset': dataset_name,
            'data': f'{dataset.path.parent.name}/{dataset.path.name}',
            'images': len(dataset.test_samples),
            'hardware': describe_hardware(device),
            'detectors': [],
        }
        baseline = None
        row_names = {number: row.name for number, row in enumerate(rows, 1) if _runs_on(row, dataset)}
        for number, name in _make_unique(row_names).items():
            row, stem = rows[number - 1], _build_file_stem(number, name)
            try:
                result = measure_row(row, dataset, baseline)
            except ModelError as error:
                failures.append(f'{name} {error}')
                continue
            if baseline is None:
                baseline = result
                reports.append(report)
            # Write after each row, so that interrupting a slow one keeps the earlier results.
            report['detectors'].append({'name': name, **_write_config(row, directory, stem), **result.metrics})
            _write_report(report, directory)
            _write_text(output_directory / 'table.tex', to_latex(reports))
            _write_text(output_directory / 'table.csv', to_csv(reports))
            write_worst_images(directory / 'worst' / stem, result.runs[0], dataset.test_samples)
    return '\n'.join(map(to_markdown, reports)), failures


def _runs_on(row: BenchmarkRow, dataset: BenchmarkDataset) -> bool:
    return not row.dataset_paths or dataset.path in row.dataset_paths


def _validate_dataset_paths(rows: Sequence[BenchmarkRow], datasets: Sequence[BenchmarkDataset]) -> None:
    """Raise `InputError` if one of `rows` names a dataset outside `datasets`, or if a dataset has no row."""
    for row in rows:
        if unknown_paths := set(row.dataset_paths) - {dataset.path for dataset in datasets}:
            raise InputError(f'data= of {row.name} must be one of the DATA arguments, got {min(unknown_paths)}')
    for dataset in datasets:
        if not any(_runs_on(row, dataset) for row in rows):
            raise InputError(f'{dataset.path}: every --model has data= for another dataset')


def _make_unique(names: dict[int, str]) -> dict[int, str]:
    """Return `names`, keyed by number, with that number appended to each repetition of a name."""
    unique_names: dict[int, str] = {}
    for number, name in names.items():
        unique_names[number] = f'{name} ({number})' if name in unique_names.values() else name
    return unique_names


def _build_file_stem(number: int, name: str) -> str:
    return '_'.join([str(number), *re.findall(r'[\w-]+', name[:60])])


def _write_config(row: BenchmarkRow, directory: Path, stem: str) -> dict[str, str | None]:
    """Write the resolved config of `row` under `directory` as `stem`, and return the report's keys for it."""
    detector = row.detectors[0]
    if detector.config is None:
        return {'config': None, 'resolved_config': None}
    relative_path = f'configs/{stem}.py'
    _write_text(directory / relative_path, detector.config.pretty_text)
    return {'config': str(detector.config_path), 'resolved_config': relative_path}


def _write_report(report: dict[str, Any], directory: Path) -> None:
    write_json(directory / 'report.json', report)
    _write_text(directory / 'report.md', to_markdown(report))
    write_plot(directory / 'accuracy_speed.png', report)


def _write_text(path: Path, text: str) -> None:
    write_atomically(path, text.encode(errors='backslashreplace'))
