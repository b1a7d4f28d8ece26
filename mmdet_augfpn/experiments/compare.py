"""Trains several configs under the same seeds, and says whether they differ by more than the noise."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mmengine import Config
from scipy import stats
from tqdm import tqdm

from ..config import load_config
from ..engine import results_folder
from ..files import write_whole
from ..pictures.curves import plot_curves
from ..tables import as_text, markdown_table
from .run_key import run_key
from .runs import METRICS, run_all


def compare(configs: dict[str, Config], seeds: int, out: Path, jobs: int = 1, notes: Sequence[str] = ()) -> str:
    """Writes results.md, results.json and curves.png, and returns the table. The first config is the baseline."""
    for name, cfg in configs.items():
        _check_scoring(name, cfg.get('val_evaluator'))
    folders, tasks = {}, {}
    for seed in range(seeds):
        for name, cfg in configs.items():
            seeded = load_config(cfg, {'randomness.seed': seed, 'work_dir': None, 'resume': False})
            seeded.val_evaluator.pop('outfile_prefix', None)  # every run would write to that one file
            folder = folders[name, seed] = out.absolute() / 'runs' / f'{run_key(seeded)}_seed{seed}'
            tasks[folder] = seeded.to_dict(), folder
    print(f'Logs and checkpoints are under {out / "runs"}.')
    results = dict(iter(tqdm(run_all(list(tasks.values()), jobs), 'Runs', len(tasks), unit='run')))
    runs: dict[str, list[dict]] = {name: [] for name in configs}
    for (name, seed), folder in folders.items():
        runs[name].append(dict(seed=seed, folder=str(folder), **results[folder]))

    baseline = next(iter(runs.values()))
    report = {name: _summary(own, None if own is baseline else baseline) for name, own in runs.items()}
    table = _table(report) + ''.join(f'- {as_text(note)}\n' for note in notes)
    with results_folder(out, 'compare') as written:
        write_whole(written.scratch / 'results.json', json.dumps(report, indent=1))
        write_whole(written.scratch / 'results.md', table)
        plot_curves(runs, written.scratch / 'curves.png')
    return table


def _check_scoring(name: str, evaluator: dict | None) -> None:
    """Before any training: will there be an AP to compare?"""
    if not evaluator:
        raise ValueError(f'{name} has no val_dataloader, so there is nothing to compare.')
    metrics = np.atleast_1d(evaluator.get('metric', 'bbox'))
    if not {'bbox', 'segm'} & set(metrics) or any(map(evaluator.get, ('prefix', 'metric_items', 'format_only'))):
        raise ValueError(f"{name}: val_evaluator needs metric 'bbox' or 'segm' under its usual names.")
    if all(box['iscrowd'] for box in json.loads(Path(evaluator['ann_file']).read_bytes())['annotations']):
        raise ValueError('The validation data has no boxes to score. Lower --min-boxes, or name another --val-ann.')


def paired_difference(values: Sequence[float], baseline: Sequence[float]) -> dict:
    """The mean difference, and its 95% confidence interval by Student's t. One pair has no interval."""
    differences = np.subtract(values, baseline)
    mean = float(differences.mean())
    if len(differences) < 2:
        return dict(mean=mean, interval=None, beyond_noise=False)
    # Scores are rounded to 0.1, so the spread is never taken to be less than that rounding's.
    spread = max(differences.std(ddof=1), 0.1 / 6**0.5)
    margin = float(stats.t.ppf(0.975, len(differences) - 1) * spread / len(differences) ** 0.5)
    return dict(mean=mean, interval=[mean - margin, mean + margin], beyond_noise=abs(mean) > margin)


def _summary(runs: list[dict], baseline: list[dict] | None) -> dict:
    def column(runs: list[dict], metric: str) -> list[float]:
        return [run['scores'][metric] for run in runs if run['scores'][metric] is not None]

    seconds = [run['step_seconds'] for run in runs if run['step_seconds']]
    return dict(
        mean={m: float(np.mean(v)) if (v := column(runs, m)) else None for m in METRICS},
        std={m: float(np.std(v, ddof=1)) if len(v := column(runs, m)) > 1 else None for m in METRICS},
        difference=baseline and paired_difference(column(runs, 'AP'), column(baseline, 'AP')),
        step_seconds=float(np.median(seconds)) if seconds else None,
        parameters=runs[0]['parameters'],
        runs=runs,
    )


def _table(report: dict[str, dict]) -> str:
    names = list(map(as_text, report))
    header = ['Config', *METRICS, 'AP difference (95% interval)', 'Step, ms', 'Parameters']
    rows = [[name, *_cells(summary)] for name, summary in zip(names, report.values())]
    differences = [summary['difference'] for summary in report.values()]
    verdicts = [f'- {_verdict(name, names[0], one)}\n' for name, one in zip(names[1:], differences[1:])]
    seeds = len(next(iter(report.values()))['runs'])
    note = f'Mean ± standard deviation over {seeds} paired seeds. Parameters leave out auxiliary heads.'
    return f'{markdown_table(header, rows)}\n{note}\n\n{"".join(verdicts)}'


def _cells(summary: dict) -> list[str]:
    cells = []
    for mean, std in zip(summary['mean'].values(), summary['std'].values()):
        spread = '' if std is None else f' ± {std:.1f}'
        cells.append('-' if mean is None else f'{mean:.1f}{spread}')
    versus = 'baseline'
    if difference := summary['difference']:
        versus = f'{difference["mean"]:+.1f}'
        if difference['interval']:
            versus += ' ({:+.1f} to {:+.1f})'.format(*difference['interval'])
    step = f'{1000 * summary["step_seconds"]:.0f}' if summary['step_seconds'] else '-'
    return [*cells, versus, step, f'{summary["parameters"] / 1e6:.2f} M']


def _verdict(name: str, baseline: str, difference: dict) -> str:
    if not difference['interval']:
        return f'{name}: one seed cannot tell a difference from the noise.'
    if not difference['beyond_noise']:
        return f'{name} is within the noise of {baseline}.'
    return f'{name} is {"better" if difference["mean"] > 0 else "worse"} than {baseline}.'
