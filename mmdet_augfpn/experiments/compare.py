"""Trains several configs under the same seeds, and says whether they differ by more than the noise."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mmengine import Config
from scipy import stats
from tqdm import tqdm

from ..config import load_config
from ..config.registered import DATA_REGISTRIES, default_argument, registered
from ..config.walking import innermost_dataset, sections
from ..engine import Checkpoint, results_folder
from ..engine.data_checks import annotation_path, check_data_is_there
from ..engine.time_limit import minutes_of
from ..files import write_whole
from ..pictures.curves import plot_curves
from ..plurals import counted
from ..tables import as_text, markdown_table
from .run_key import run_key
from .runs import METRICS, run_all, score_once


def compare(
    configs: dict[str, Config],
    seeds: int,
    out: Path,
    jobs: int = 1,
    notes: Sequence[str] = (),
    start: Checkpoint | None = None,
) -> str:
    """Writes results.md, results.json and curves.png, and returns the table. The first config is the baseline.

    Args:
        start: The FPN's checkpoint from which the two configs, that FPN and its upgrade, go on.
    """
    configs = {name: _for_a_run(name, cfg) for name, cfg in configs.items()}
    _refuse_different_tests(configs)
    for name, cfg in configs.items():
        print(f'{name}: {counted(seeds, "run")} of {_length_of(cfg)}.')
    print(f'Logs and checkpoints are under {out / "runs"}.')
    keys = {name: run_key(cfg) for name, cfg in configs.items()}
    first, parent = next(iter(configs)), out.absolute() / 'runs'
    before = score_once(configs[first], start, parent / f'{keys[first]}_start') if start else None
    folders = {(name, seed): parent / f'{keys[name]}_seed{seed}' for seed in range(seeds) for name in configs}
    runs = _runs(configs, folders, jobs)

    report = {name: _summary(own, None if name == first else runs[first]) for name, own in runs.items()}
    if start and before:
        notes = [*_on_upgrading(start.name, before['AP'], *report.values()), *notes]
        report[first]['before'] = before
    table = _table(report) + ''.join(f'- {as_text(note)}\n' for note in notes)
    with results_folder(out, 'compare') as written:
        write_whole(written.scratch / 'results.json', json.dumps(report, indent=1))
        write_whole(written.scratch / 'results.md', table)
        plot_curves(runs, written.scratch / 'curves.png')
    return table


def _length_of(cfg: Config) -> str:
    if minutes := minutes_of(cfg):
        return f'{minutes:g} minutes'
    loop = cfg.train_cfg
    return counted(loop.max_epochs, 'epoch') if loop.get('max_epochs') else counted(loop.get('max_iters'), 'step')


def _runs(configs: dict[str, Config], folders: dict[tuple[str, int], Path], jobs: int) -> dict[str, list[dict]]:
    """`folders` is by name and seed. Configs that are equal share theirs, and are trained once."""
    owners, results = {folder: key for key, folder in folders.items()}, {}
    tasks = [
        (load_config(configs[name], {'randomness.seed': seed}).to_dict(), at) for at, (name, seed) in owners.items()
    ]
    for folder, result in tqdm(run_all(tasks, jobs), 'Runs', len(tasks), unit='run', leave=False, disable=None):
        results[folder] = result
        print('{}, seed {}: AP {}'.format(*owners[folder], result['scores']['AP']), flush=True)
    runs: dict[str, list[dict]] = {name: [] for name in configs}
    for (name, seed), folder in folders.items():
        runs[name].append(dict(seed=seed, folder=str(folder), **results[folder]))
    return runs


def _for_a_run(name: str, cfg: Config) -> Config:
    """A copy without a seed or a place of its own. Raises, before any training, if there will be no AP to compare."""
    cfg = load_config(cfg, {'randomness.seed': None, 'work_dir': None, 'resume': False})
    if not cfg.get('val_evaluator'):
        raise ValueError(f'{name} has no val_dataloader, so there is nothing to compare.')
    for split in ('train', 'val'):
        check_data_is_there(cfg, split)
    metrics = [section for _, section in sections(cfg.val_evaluator) if 'type' in section]
    for metric in metrics:
        metric.pop('outfile_prefix', None)  # every run would write to that one file
    if not (usable := next(filter(_gives_ap, metrics), None)):
        raise ValueError(f"{name}: val_evaluator needs COCO's 'bbox' or 'segm', or VOC's 'mAP', under its usual names.")
    if Path(usable.get('ann_file') or '').is_file():
        boxes = json.loads(Path(usable['ann_file']).read_bytes()).get('annotations', [])
        if all(box.get('iscrowd') for box in boxes):
            raise ValueError('The validation data has no boxes to score. Lower --min-boxes, or name another --val-ann.')
    return cfg


def _gives_ap(metric: dict) -> bool:
    kind = registered(metric['type'], DATA_REGISTRIES)
    if any(map(metric.get, ('prefix', 'metric_items', 'format_only'))):
        return False
    prefix, usual = getattr(kind, 'default_prefix', None), default_argument(kind, 'metric') or 'bbox'
    asked = {(prefix, name) for name in np.atleast_1d(metric.get('metric', usual))}
    return bool(asked & {('coco', 'bbox'), ('coco', 'segm'), ('pascal_voc', 'mAP')})


def _refuse_different_tests(configs: dict[str, Config]) -> None:
    places = {name: _validation_data(cfg) for name, cfg in configs.items()}
    first, *others = places
    if other := next((name for name in others if places[name] != places[first]), None):
        raise ValueError(f'{first} and {other} validate on different data. Pass --data DIR to give them the same.')


def _validation_data(cfg: Config) -> tuple:
    dataset = innermost_dataset(cfg.val_dataloader)
    source = dataset.get('source')
    place = (source['root'], source.get('val_ann'), source.get('held_out')) if source else annotation_path(dataset)
    return place, dataset.get('indices'), set((dataset.get('metainfo') or {}).get('classes') or ())


def _on_upgrading(checkpoint: str, before: float, fpn: dict, upgraded: dict) -> list[str]:
    difference = upgraded['difference']
    if not difference['beyond_noise']:
        answer = 'These runs cannot tell whether upgrading helps'
    else:
        answer = 'Upgrading helps' if difference['mean'] > 0 else 'Upgrading hurts'
    notes = [
        f'{answer}: {difference["mean"]:+.1f} AP against the FPN, trained on for just as long.',
        f'Both went on from {checkpoint}, which has AP {before:.1f}.',
    ]
    if max(fpn['mean']['AP'], upgraded['mean']['AP']) < before:
        notes.append('Both ended below that. Try a lower optim_wrapper.optimizer.lr.')
    return notes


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
    note = f'Mean ± standard deviation over {counted(seeds, "paired seed")}. Parameters leave out auxiliary heads.'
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
