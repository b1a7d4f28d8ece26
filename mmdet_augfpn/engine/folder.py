"""The folder of a training run. One run owns it, and one process at a time holds its lock."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from mmengine import Config

from ..files import numbered, numbered_file, write_whole
from .checkpoint_hook import file_name, saves_locally

RECORD = 'augfpn_run.json'


@dataclass(frozen=True)
class RunFolder:
    """`path` is the work dir. The settings of the checkpoint hook say where its checkpoints are, and their names."""

    path: Path
    hook: dict

    @classmethod
    def of(cls, cfg: Config, path: str | Path) -> 'RunFolder':
        return cls(Path(path).expanduser(), dict((cfg.get('default_hooks') or {}).get('checkpoint') or {}))

    def siblings(self) -> Iterator['RunFolder']:
        """This folder, then NAME_2, NAME_3 and so on, without end."""
        return (RunFolder(path, self.hook) for path in numbered(self.path))

    def existing_siblings(self) -> list['RunFolder']:
        """This folder and its numbered siblings, but not the default folder of a config that is called NAME_2.py."""
        path = self.path.absolute()
        others = [other for other in path.parent.glob('*') if re.fullmatch(rf'{re.escape(path.name)}_\d+', other.name)]
        return [self, *(RunFolder(other, self.hook) for other in others if not (other / f'{other.name}.py').exists())]

    @property
    def checkpoint_folder(self) -> Path:
        if self.hook.get('out_dir') and saves_locally(self.hook):
            return Path(self.hook['out_dir'], self.path.absolute().name)
        return self.path

    def is_taken(self) -> bool:
        """Whether a run has begun here: one of ours, or one of MMDetection's own tools."""
        marks = (self.path / RECORD, self.path / 'last_checkpoint')
        has_checkpoints = self._checkpoints() or any(self.checkpoint_folder.glob('best_*.pth'))
        return any(mark.exists() for mark in marks) or bool(has_checkpoints)

    def latest_checkpoint(self) -> Path | str | None:
        """`last_checkpoint` holds a full path, of which only the name is still true once the folder has moved."""
        named = self._pointer()
        if '://' in named:
            return named
        if named and (path := self.checkpoint_folder / file_name(named)).is_file():
            return path
        return max(self._checkpoints(), key=lambda path: list(map(int, re.findall(r'\d+', path.name))), default=None)

    def moved_along(self, path: str) -> str:
        """Where `path` is now, if it was copied or moved together with this folder."""
        before = os.path.dirname(self._pointer())
        if not os.path.isabs(before):
            return path
        return os.path.abspath(self.checkpoint_folder / os.path.relpath(path, before))

    def _pointer(self) -> str:
        pointer = self.path / 'last_checkpoint'
        return pointer.read_text(errors='replace').strip() if pointer.is_file() else ''

    def _checkpoints(self) -> list[Path]:
        templates = filter(None, ('epoch_{}.pth', 'iter_{}.pth', self.hook.get('filename_tmpl')))
        patterns = [r'\d+'.join(map(re.escape, re.split(r'\{.*?\}', template))) for template in templates]
        return [path for path in self.checkpoint_folder.glob('*') if re.fullmatch('|'.join(patterns), path.name)]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Raises `BlockingIOError` if another process is training here. The lock ends with the process."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / '.augfpn.lock', timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise BlockingIOError(
                f'Another process is training in {self.path}. Name another --work-dir, or --resume once it has ended.'
            ) from None
        try:
            for folder in {self.path, self.checkpoint_folder}:
                for partial in folder.glob(f'.{"?" * 32}.partial.pth'):  # left by a run that was killed as it saved
                    partial.unlink()
            yield
        finally:
            lock.release()

    @property
    def record(self) -> dict:
        """The names of the run's own files, and its validation scores."""
        file = self.path / RECORD
        return json.loads(file.read_bytes()) if file.exists() else {}

    def note(self, **entries: object) -> None:
        write_whole(self.path / RECORD, json.dumps(self.record | entries))

    @property
    def stored_config(self) -> Path | None:
        name = self.record.get('config')
        return self.path / file_name(name) if name else None

    def config_file(self, source: Path, earlier_text: str | None) -> Path:
        """Where the config that was read from `source` is to be stored: never over a file of the user's.

        A run without a record knows its own file by the text, which its checkpoints hold too.
        """
        if self.stored_config:
            return self.stored_config
        names = numbered_file(self.path / f'{source.stem}.py')
        return next(path for path in names if not path.exists() or path.read_text('utf-8', 'replace') == earlier_text)

    def begin(self, cfg: Config, config_file: Path) -> None:
        """Marks the folder as this run's, and stores its config unless that is the very file being run."""
        self.note(config=config_file.name)
        if not (cfg.filename and config_file.exists() and config_file.samefile(cfg.filename)):
            write_whole(config_file, cfg.pretty_text)
