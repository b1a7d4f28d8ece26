"""The record of a swap."""

from dataclasses import dataclass, field
from typing import Any

from .walking import type_of


@dataclass
class Report:
    """What a swap did. `applied` holds names from `PARTS`."""

    applied: set[str] = field(default_factory=set)
    lines: list[str] = field(default_factory=list)

    def retype(self, part: str, path: str, section: Any, new_type: str, **options: Any) -> None:
        self.applied.add(part)
        self.lines.append(f'changed {path or "model"}: {type_of(section)} -> {new_type}')
        section.update(type=new_type, **options)

    def change(self, part: str, path: str, section: Any, **options: object) -> None:
        self.applied.add(part)
        self.lines += [f'changed {path}.{key}: {section[key]} -> {value}' for key, value in options.items()]
        section.update(options)

    def leave(self, path: str, reason: str) -> None:
        self.lines.append(f'left {path or "model"}: {reason}')

    @property
    def left(self) -> list[str]:
        return [line for line in self.lines if line.startswith('left')]
