"""Exporting picks, as a JSON file for the `picks` option or as a stand-alone Python module."""

import inspect
import json
import pprint
from pathlib import Path

import msgspec

from gridstride.explore.api.autotuning import nearest
from gridstride.explore.api.autotuning.autotuned import Autotuned
from gridstride.explore.api.autotuning.nearest import Pick
from gridstride.explore.api.autotuning.options import keywords_of
from gridstride.explore.api.autotuning.pick_store import PicksFile, PickStore
from gridstride.explore.api.autotuning.picking import shipped_picks
from gridstride.explore.api.labels import label_configs
from gridstride.explore.api.value_descriptions import describe_value
from gridstride.explore.report.codegen.values import comment_lines, python_dict, python_imports
from gridstride.explore.runs.records.knob_value import KnobValue
from gridstride.kernels.errors import InputError
from gridstride.kernels.files import format_for_path, write_atomically, write_new_file
from gridstride.kernels.targets.function.fingerprint import name_of

_LOOKUP = '''
def config_for(key, dtypes=None, device=None, is_valid=None):
    """Return the keyword arguments that were picked for a key, or for the nearest valid one.

    `key` maps each name in the decorator's `key` to its value. `dtypes` maps argument names to
    dtypes, and `device` is a GPU's name. You need those two only if several were tuned. Nothing
    here runs the kernel, so if a configuration suits only some sizes, pass `is_valid`. It takes the
    keyword arguments and returns whether they may be used. Raises LookupError if no pick is valid.
    """
    wanted = {name: dtype_name(dtype) for name, dtype in (dtypes or {}).items()}
    picks = [
        pick
        for pick in PICKS
        if wanted.items() <= pick["dtypes"].items() and device in (None, pick["device"])
    ]
    kinds = sorted({f"{pick['dtypes']} on {pick['device']}" for pick in picks})
    if len(kinds) > 1:
        raise LookupError(f"Pass `dtypes` and `device` to choose one of these: {'; '.join(kinds)}.")

    def keywords_of(pick):
        return dict(next(keywords for labels, keywords in CONFIGS if labels == pick["config"]))

    key = {name: key_value(value) for name, value in key.items()}
    pick = nearest_valid(picks, key, lambda pick: not is_valid or is_valid(keywords_of(pick)))
    if not pick:
        raise LookupError(f"No pick is known to be valid for {key}. Tune it and export again.")
    return keywords_of(pick)
'''


def export_picks(autotuned: Autotuned, path: Path) -> Path:
    """Write the shipped and the saved picks to a new file. A newer pick replaces an older one."""
    render = format_for_path(path, {".json": _as_json, ".py": _as_python})
    has_file = autotuned.options.picks and autotuned.options.picks.exists()
    shipped = shipped_picks(autotuned) if has_file else []
    newest = {
        repr((pick["device"], sorted(pick["dtypes"].items()), pick["key"])): pick
        for pick in [*shipped, *PickStore(autotuned).all_picks()]
    }
    if not newest:
        raise InputError(
            f"There are no picks for the current code of {name_of(autotuned.base_fn)}. Call it "
            "once with each key that you want to ship, and then export."
        )
    text = render(autotuned, [newest[name] for name in sorted(newest)])
    if has_file and path.absolute() == autotuned.options.picks:  # Its picks are in the text.
        write_atomically(path.resolve(), text.encode(), mode=0o666)
        return path
    return write_new_file(path, text)


def _as_json(autotuned: Autotuned, picks: list[Pick]) -> str:
    """Write one pick on each line, so that a change to the file is easy to review."""
    header = msgspec.to_builtins(PicksFile.of(autotuned, []))
    lines = ",\n".join(f"  {json.dumps(pick)}" for pick in picks)
    return json.dumps(header).removesuffix("]}") + f"\n{lines}\n]}}\n"


def _as_python(autotuned: Autotuned, picks: list[Pick]) -> str:
    declared = [keywords_of(config) for config in autotuned.configs]
    declared_labels = label_configs(declared)
    configs: dict[str, dict[str, KnobValue]] = {}
    for pick in picks:
        labels = pick["config"]
        if labels in declared_labels:
            values = declared[declared_labels.index(labels)]
        elif any(isinstance(label, str) for label in labels.values()):
            raise InputError(
                f"The pick {labels} cannot be exported as Python, because it is not among the "
                "decorator's `configs`. Add it to them, or export a .json file."
            )
        else:  # The user's pruning function made this configuration.
            values = labels
        configs[repr(labels)] = {name: describe_value(value) for name, value in values.items()}
    name = name_of(autotuned.base_fn)
    lookup_code = inspect.getsource(nearest).split('"""', 2)[-1].strip()
    lines = [
        *comment_lines([f"These are the picks for {name}. Use `config_for` to look one up."], "#"),
        "",
        *python_imports([*configs.values()]),
        lookup_code,
        "",
        _LOOKUP,
        "",
        "CONFIGS = [",
        *(f"    ({labels}, {python_dict(config)})," for labels, config in configs.items()),
        "]",
        f"PICKS = {pprint.pformat(picks, width=100, sort_dicts=False)}",
    ]
    return "\n".join(lines) + "\n"
