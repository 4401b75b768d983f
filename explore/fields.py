"""A settings model's fields, in the few kinds that widgets and flags know how to ask for."""

import re
from dataclasses import dataclass
from typing import Any, get_origin

from explore.shapes.numbers import quoted
from kernels.call import Settings
from kernels.errors import InputError


@dataclass(frozen=True)
class SettingField:
    name: str
    kind: Any  # int, float, bool, or tuple for a list of whole numbers
    default: Any
    help: str

    @property
    def label(self) -> str:
        return self.name.replace("_", " ").capitalize()


def fields_of(model: type[Settings]) -> list[SettingField]:
    return [
        SettingField(name, get_origin(kind) or kind, field.default, field.description or "")
        for name, field in model.model_fields.items()
        if (kind := field.annotation)
    ]


def whole_numbers(text: str, name: str) -> tuple[int, ...]:
    """`2,2`, `(2, 2)` or `6x6`."""
    parts = re.findall(r"[^\s,;x×]+", text.strip().strip("()[]").lower())
    if not all(re.fullmatch(r"[+-]?\d{1,15}", part, re.ASCII) for part in parts):
        raise InputError(
            f"{name} cannot be {quoted(text)}. Give whole numbers with commas between."
        )
    return tuple(map(int, parts))
