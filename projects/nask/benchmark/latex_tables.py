"""Formats the benchmark reports as LaTeX tables, one for each protocol."""

from collections.abc import Sequence
from typing import Any

from nask.benchmark.tables import (
    PROTOCOL_TITLES,
    format_complexity_cells,
    format_difference,
    format_input_size,
    format_score_cells,
)

ESCAPES = str.maketrans(
    {
        **{character: f'\\{character}' for character in '#$%&_{}'},
        # Braces keep a line's first character from being an argument of the preceding `\\`, and prevent ligatures.
        **{character: f'{{{character}}}' for character in '[]*-'},
        '\\': r'\textbackslash{}',
        '^': r'\textasciicircum{}',
        '~': r'\textasciitilde{}',
        '`': r'\textasciigrave{}',
        '<': r'\textless{}',
        '>': r'\textgreater{}',
        '|': r'\textbar{}',
        '"': r'\texttt{\char34}',
    }
)
HEADERS = ('Detector', 'Input', 'P', 'R', 'H', r'$\Delta$H [95\% CI]', 'FPS', 'Params (M)', 'GFLOPs')


def escape_latex(text: str) -> str:
    """Return `text` on one line, as LaTeX source that typesets it literally."""
    printable = ''.join(character if character.isprintable() else ' ' for character in text)
    return ' '.join(printable.split()).translate(ESCAPES)


def to_latex(reports: Sequence[dict[str, Any]]) -> str:
    """Return a `table*` environment for each protocol, with a group of rows for each of `reports`."""
    tables = (_format_table(reports, protocol) for protocol in PROTOCOL_TITLES)
    return '\n'.join(['% Requires \\usepackage{booktabs}.\n', *tables])


def _format_table(reports: Sequence[dict[str, Any]], protocol: str) -> str:
    has_seeds = any(len(row['seeds']) > 1 for report in reports for row in report['detectors'])
    caption_sentences = [
        f'Precision, recall and H-mean in percent, under {PROTOCOL_TITLES[protocol]}.',
        *([r'For $n$ seeds, the mean $\pm$ the standard deviation.'] if has_seeds else []),
        r"$\Delta$H is against the dataset's first row, with a paired bootstrap interval over images.",
        'Input is the median size in pixels, and FLOPs are multiply-adds.',
        f'FPS is from file to polygons at batch size 1, on {escape_latex(reports[0]["hardware"])}.',
    ]
    lines = [
        r'\begin{table*}[t]',
        r'\centering\footnotesize\setlength{\tabcolsep}{4pt}',
        r'\caption{' + '\n  '.join(caption_sentences) + '}',
        rf'\label{{tab:bench-{protocol}}}\smallskip',
        r'\begin{tabular}{lcccccrrr}',
        r'\toprule',
        _format_line(HEADERS),
    ]
    for report in reports:
        title = f'{escape_latex(report["dataset"])} ({report["images"]} images)'
        lines += [r'\midrule', _format_line([rf'\multicolumn{{{len(HEADERS)}}}{{l}}{{\textit{{{title}}}}}'])]
        best_hmean = max(row['scores'][protocol]['hmean'] for row in report['detectors'])
        lines += [_format_row(row, protocol, best_hmean) for row in report['detectors']]
    return '\n'.join([*lines, r'\bottomrule', r'\end{tabular}', r'\end{table*}', ''])


def _format_row(row: dict[str, Any], protocol: str, best_hmean: float) -> str:
    scores, seed_count = row['scores'][protocol], len(row['seeds'])
    precision, recall, hmean = format_score_cells(scores, r'$\pm$')
    return _format_line(
        [
            escape_latex(row['name']) + (f' ($n={seed_count}$)' if seed_count > 1 else ''),
            format_input_size(row, r'$\times$'),
            precision,
            recall,
            rf'\textbf{{{hmean}}}' if scores['hmean'] == best_hmean else hmean,
            f'${format_difference(scores)}$'.replace(' [', '~[') if scores['difference'] else '-',
            *format_complexity_cells(row),
        ]
    )


def _format_line(cells: Sequence[str]) -> str:
    return ' & '.join(cells) + r' \\'
