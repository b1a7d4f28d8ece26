"""What `train` says last."""

import os
import shlex
import subprocess
from pathlib import Path

from mmengine.runner import Runner

from ..report import summary
from .best import best_hook


def ending(runner: Runner) -> str:
    """Names the best weights and the report, with the scores and the commands to type next. For rank 0."""
    hook = best_hook(runner)
    scores = hook.best.scores
    files = scores.evaluations[0].files if scores and scores.evaluations else []
    image = next(filter(None, files), 'YOUR_IMAGES')
    config = [hook.folder.stored_config] if hook.stamp['own_types'] else []  # only that imports the user's modules
    lines = [
        f'\n{hook.path} has {hook.describe(runner)}.',
        *([summary(scores)] if scores else []),
        f'The report is {hook.report}. Next:',
        f'  {_command("detect", *config, hook.path, image)}',
    ]
    return '\n'.join(lines)


def _command(name: str, *paths: str | Path | None) -> str:
    words = ['augfpn', name, *(os.path.join('.', path) if path.startswith('-') else path for path in map(str, paths))]
    return subprocess.list2cmdline(words) if os.name == 'nt' else shlex.join(words)
