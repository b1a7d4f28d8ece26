"""Trains several configs under the same seeds, and says whether they differ by more than the noise."""

import json
import re
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from mmengine import Config
from scipy import stats
from tqdm import tqdm

from ..config import load_config
from ..files import write_whole
from ..pictures.curves import plot_curves
from .runs import METRICS, run_key, run_once


def compare(configs: dict[str, Config], seeds: int, out: Path, jobs: int = 1) -> str:
    """Writes results.md, results.json and curves.png, and returns the table. The first config is the baseline."""
    for name, cfg in configs.items():
        _check_scoring(name, cfg.val_evaluator)
    tasks = {}
    for seed in range(seeds):
        for name, cfg in configs.items():
            seeded = load_config(cfg, {'randomness.seed': seed, 'work_dir': None, 'resume': False})
            tasks[name, seed] = seeded.to_dict(), out.absolute() / 'runs' / f'{run_key(seeded)}_seed{seed}'
    print(f'Logs and checkpoints are under {out / "runs"}.')
    runs: dict[str, list[dict]] = {name: [] for name in configs}
    threads = [max(1, torch.get_num_threads() // jobs)] * len(tasks)
    with ProcessPoolExecutor(jobs, get_context('spawn')) as pool:
        results = (pool.map if jobs > 1 else map)(run_once, *zip(*tasks.values()), threads)  # type: ignore[operator]
        for ((name, seed), (_, folder)), result in zip(tasks.items(), tqdm(results, 'Runs', len(tasks), unit='run')):
            runs[name].append(dict(seed=seed, folder=str(folder), **result))

    baseline = next(iter(runs.values()))
    report = {name: _summary(own, None if own is baseline else baseline) for name, own in runs.items()}
    table = _table(report)
    write_whole(out / 'results.json', json.dumps(report, indent=1))
    write_whole(out / 'results.md', table)
    plot_curves(runs, out / 'curves.png')
    return table


def _check_scoring(name: str, evaluator: dict) -> None:
    """Before any training: will there be an AP to compare?"""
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
    names = [re.sub(r'([\\|*<>\[\]`])', r'\\\1', ' '.join(name.split())) for name in report]
    rows = [
        ['Config', *METRICS, 'AP difference (95% interval)', 'Step, ms', 'Parameters'],
        ['---'] * (len(METRICS) + 4),
    ]
    verdicts = []
    for name, summary in zip(names, report.values()):
        cells = [
            '-' if mean is None else f'{mean:.1f}' + ('' if std is None else f' ± {std:.1f}')
            for mean, std in zip(summary['mean'].values(), summary['std'].values())
        ]
        versus = 'baseline'
        if difference := summary['difference']:
            versus = f'{difference["mean"]:+.1f}'
            if not difference['interval']:
                verdicts.append(f'{name}: one seed cannot tell a difference from the noise.')
            else:
                versus += ' ({:+.1f} to {:+.1f})'.format(*difference['interval'])
                side = 'better' if difference['mean'] > 0 else 'worse'
                verdict = (
                    f'is {side} than {names[0]}' if difference['beyond_noise'] else f'is within the noise of {names[0]}'
                )
                verdicts.append(f'{name} {verdict}.')
        step = f'{1000 * summary["step_seconds"]:.0f}' if summary['step_seconds'] else '-'
        rows.append([name, *cells, versus, step, f'{summary["parameters"] / 1e6:.2f} M'])
    lines = [f'| {" | ".join(row)} |' for row in rows]
    note = f'Mean ± standard deviation over {len(summary["runs"])} paired seeds. Parameters leave out auxiliary heads.'
    return '\n'.join([*lines, '', note, '', *(f'- {verdict}' for verdict in verdicts), ''])
