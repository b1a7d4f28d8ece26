"""Keeps the lines of MMEngine and its kin off a command's terminal, and puts them in the log.

What this package and the user's own code say still shows, and so do warnings. Only commands use this.
"""

import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from types import FrameType
from typing import Any, TextIO

from mmengine import MMLogger
from tqdm import tqdm

_US = 'mmdet_augfpn'
_LIBRARIES = ('mmengine', 'mmcv', 'mmdet', 'pycocotools', 'lvis')
_MESSENGERS = ('logging', 'mmengine.logging.logger', 'warnings', '_py_warnings', __name__)
_FOR_DEVELOPERS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning)
_HARMLESS = re.compile(
    '|'.join(
        (
            '[Dd]eprecat',
            'is the alias of',
            'Failed to search registry with scope',
            'The prefix is not set in metric class',
            'Failed to add <class .*VisBackend',
            'torch.meshgrid: in an upcoming release',
            'init_weights of .* has been called more than once',
            'The dataset metainfo from the resumed checkpoint is different',  # other classes are refused
            'but `self.param_schedulers` is None',
            "'pin_memory' argument is set as true but no accelerator",
            'Advance dataloader',
            'This DataLoader will create',  # more workers than cores
            'is skipped since its requires_grad=False',  # once for each frozen parameter
            'Detected call of `(lr_)?scheduler.step',  # on resuming, and when a loss scaler skips the first step
        )
    )
)
_MOST_LINES, _LONGEST_LINE = 10, 600


class Terminal:
    """Stands in for `sys.stdout`.

    Args:
        is_silent: Leave out our own lines too, as every rank but the first does.
    """

    def __init__(self, stream: TextIO, is_silent: bool) -> None:
        self.stream, self.is_silent = stream, is_silent
        self.undo = ExitStack()
        self.unfinished_line = ''
        self.early_lines: list[str] = []
        self.said: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        speaker = _speaker()
        if speaker in _LIBRARIES:
            self._log(text)
        elif not (self.is_silent and speaker == _US):
            lines, newline, self.unfinished_line = (self.unfinished_line + text).rpartition('\n')
            self._show(lines + newline)
        return len(text)

    def flush(self) -> None:
        text, self.unfinished_line = self.unfinished_line, ''
        self._show(text)
        self.stream.flush()

    def listen_to(self, logger: logging.Logger) -> None:
        """Takes the place of its handler for the terminal. If it has a file, that gets what was said before."""
        for handler in [one for one in logger.handlers if type(one) is logging.StreamHandler]:
            handler.addFilter(self._take)
            self.undo.callback(handler.removeFilter, self._take)
            if handler.stream is self:
                handler.stream = self.stream
        for file in _files_of(logger):
            file.write(''.join(self.early_lines))
            self.early_lines.clear()

    def show_warning(self, message: Warning | str, category: type, filename: str, lineno: int, *rest: object) -> None:
        self._log(f'{filename}:{lineno}: {category.__name__}: {message}\n')
        if not issubclass(category, _FOR_DEVELOPERS):
            self._warn(str(message))

    def _take(self, record: logging.LogRecord) -> bool:
        """As a filter, it passes errors only."""
        if record.levelno >= logging.ERROR:
            return True
        text = record.getMessage()
        if not _files_of(MMLogger.get_current_instance()):
            self.early_lines.append(f'{text}\n')
        if record.levelno >= logging.WARNING:
            self._warn(text)
        elif not (self.is_silent or _speaker() in _LIBRARIES or getattr(record, 'is_detail', False)):
            if _speaker() != _US or text not in self.said:  # such as the summary of data that several configs share
                self._show(f'{text}\n')
            self.said.add(text)
        return False

    def _warn(self, text: str) -> None:
        is_harmless = _speaker() in (*_LIBRARIES, 'torch') and _HARMLESS.search(text.partition('\n')[0])
        if not (self.is_silent or is_harmless or text in self.said):
            self.said.add(text)
            self._show(f'Warning: {_shortened(text)}\n')

    def _log(self, text: str) -> None:
        files = _files_of(MMLogger.get_current_instance())
        for file in files:
            file.write(text)
            file.flush()
        if not files:
            self.early_lines.append(text)

    def _show(self, text: str) -> None:
        if text:
            encoding = getattr(self.stream, 'encoding', None) or 'utf-8'
            with tqdm.external_write_mode(sys.stderr):  # above any progress bar
                self.stream.write(text.encode(encoding, 'backslashreplace').decode(encoding))
                self.stream.flush()


@contextmanager
def quiet_terminal(is_silent: bool = False) -> Iterator[None]:
    terminal = Terminal(sys.stdout, is_silent)
    with terminal.undo, warnings.catch_warnings():
        terminal.undo.callback(terminal.flush)
        terminal.listen_to(MMLogger.get_current_instance())
        warnings.showwarning = terminal.show_warning  # type: ignore[assignment]
        with redirect_stdout(terminal):  # type: ignore[type-var]
            yield


def _speaker() -> str:
    """The package whose code is printing or logging."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get('__name__') in _MESSENGERS:
        frame = frame.f_back
    return str(frame.f_globals.get('__name__')).partition('.')[0] if frame else ''


def _files_of(logger: logging.Logger) -> list[TextIO]:
    return [one.stream for one in logger.handlers if isinstance(one, logging.FileHandler) and one.stream]


def _shortened(warning: str) -> str:
    """Weights that do not fit bring a long line each, or one line with hundreds of names."""
    lines = [line.partition(': copying a param')[0] for line in warning.splitlines() if line.strip()]
    lines = [line if len(line) <= _LONGEST_LINE else f'{line[:_LONGEST_LINE]}...' for line in lines]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES // 2 : -_MOST_LINES // 2] = ['... (--verbose shows all)']
    return '\n  '.join(lines)
