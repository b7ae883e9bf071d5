"""Where a task came from, so that a message can name the file and line and hide secrets."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from asofml.errors import InputError
from asofml.task.section import Key

_SHORTEST_SECRET = 4
_read: dict[str, str] = {}


@dataclass(frozen=True)
class Origin:
    file: Path | None = None
    text: str = ""
    """The file as written, with `${VARIABLES}` unexpanded. This is the form that is stored."""
    lines: dict[Key, int] = field(default_factory=dict)

    def error(self, key: Key, message: str) -> InputError:
        line = next((self.lines[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self.lines), None)
        place = f"{self.file}:{line}" if self.file and line else self.file
        parts = (place, ".".join(map(str, key)), message)
        return InputError(redact(": ".join(str(part) for part in parts if part)))


def variable(name: str) -> str:
    """The value of an environment variable, which from now on `redact` hides."""
    _read[os.environ[name]] = name
    return os.environ[name]


def redact(text: str) -> str:
    """Puts `${NAME}` back wherever the value of a variable that a task has read appears."""
    for value in sorted(_read, key=len, reverse=True):
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, f"${{{_read[value]}}}")
    return text
