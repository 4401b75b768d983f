"""Read and write the TOML file that describes a user's kernel.

A description holds the kernel's source, arguments, launch sizes and knobs. It can name other files:
the source, its headers, and arrays of input or expected data. Those are read through a callback, so
the same code serves files on disk and files uploaded to a page.
"""

import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from gridstride.explore.reading.documents import (
    decode_text,
    describe_invalid_document,
    read_file_bytes,
)
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.runtime.cubins import ELF_MAGIC, encode_cubin, read_cubin
from gridstride.kernels.targets.source.arrays import save_npy_file
from gridstride.kernels.targets.source.description import (
    MAX_CODE_BYTES,
    MAX_HEADER_BYTES,
    KernelDescription,
    check_header_size,
    check_source_size,
    is_header_path,
)
from gridstride.kernels.units import format_bytes

# This callback takes a path relative to the description. It returns that file's contents, or None.
FileReader = Callable[[str], bytes | None]

_MAX_DESCRIPTION_BYTES = 2 * MAX_CODE_BYTES + MAX_HEADER_BYTES
_INCLUDE_DIRECTIVE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.M)
# gridstride sets these fields of a description itself, so a file may not.
_INTERNAL_KEYS = {"earlier", "sms"}
# The values of these keys stay as text when written, even if they consist of digits.
_TEXT_ONLY_KEYS = ("include", "options", "restrictions")
# A TOML integer has 64 bits, which can hold any number of this many digits.
_MAX_INTEGER_DIGITS = 18


def read_description_file(path: Path) -> KernelDescription:
    """Read a description and the files that it names. Its include folders are made absolute."""
    description = read_description(read_file_bytes(path), file_reader_beside(path))
    include_folders = resolve_include_folders(path.parent, description.include)
    return description.model_copy(update={"include": include_folders})


def file_reader_beside(path: Path) -> FileReader:
    """Return a callback that reads files relative to the folder that contains `path`."""

    def read_file(name: str) -> bytes | None:
        file = path.parent / name
        return read_file_bytes(file) if file.is_file() else None

    return read_file


def resolve_include_folders(origin: Path, folders: Iterable[str | Path]) -> tuple[str, ...]:
    """Resolve include folders relative to `origin`. Raises InputError if one does not exist."""
    resolved = [(origin / Path(folder).expanduser()).resolve() for folder in folders]
    for folder in resolved:
        if not folder.is_dir():
            raise InputError(f"The include folder {folder} does not exist. Correct its path.")
    return tuple(map(str, resolved))


def decode_source(content: bytes, name: str) -> str:
    """Convert a CUDA C++, PTX or cubin file to the text that a description stores as its code.

    Raises InputError, which refers to the file as `name`, if it is too large.
    """
    if content.startswith(ELF_MAGIC):
        read_cubin(content)  # This raises InputError if the file is not a valid cubin.
        content = encode_cubin(content).encode()
    code = _decode_text(content)
    check_source_size(code, name)
    return code


def collect_headers(code: str, source_path: str, read_file: FileReader) -> dict[str, str]:
    """Collect the local headers that `code` includes, directly or through other headers.

    Returns their text, keyed by their path relative to the folder of `source_path`. They are saved
    with a run, so that the run holds all the code that it measured.
    """
    source_folder = posixpath.dirname(source_path)
    headers: dict[str, str] = {}
    unscanned = [("", code)]  # Each item is a file's folder and its text.
    while unscanned:
        folder, text = unscanned.pop()
        for name in _INCLUDE_DIRECTIVE.findall(text):
            for path in _include_candidates(name, folder):
                if path in headers:
                    break
                if not is_header_path(path):
                    continue
                content = read_file(posixpath.join(source_folder, path))
                if content is not None:
                    headers[path] = _decode_text(content)
                    check_header_size(headers)
                    unscanned.append((posixpath.dirname(path), headers[path]))
                    break
    return headers


def _include_candidates(name: str, folder: str) -> list[str]:
    """Return the paths to try for an #include: beside the including file, then the main source."""
    beside_includer = posixpath.normpath(posixpath.join(folder, name))
    beside_source = posixpath.normpath(name)
    return list(dict.fromkeys([beside_includer, beside_source]))


def read_description(content: bytes, read_file: FileReader) -> KernelDescription:
    """Parse and validate a TOML description, and load the source, headers and arrays it names."""
    document = _parse_toml(content)
    source = document.pop("source", None)
    if (source is None) == ("code" not in document):
        raise InputError(
            "The description must have exactly one of these keys: `source` (the name of a source "
            "file) or `code` (the source text)."
        )
    if source is not None:
        source_content = read_file(str(source))
        if source_content is None:
            raise InputError(
                f"The kernel description refers to the source file {quoted(str(source))}, but "
                "that file was not found. Provide the source file along with the description."
            )
        document["code"] = decode_source(source_content, quoted(str(source)))
    if isinstance(document["code"], str) and "headers" not in document:
        document["headers"] = collect_headers(document["code"], str(source or ""), read_file)
    if internal_keys := _INTERNAL_KEYS & document.keys():
        raise InputError(
            f"The kernel description has the key `{min(internal_keys)}`, which is not a known "
            "key. Remove that key."
        )
    return load_array_files(validate_description({**document, "files": {}}), read_file)


def _parse_toml(content: bytes) -> dict[str, Any]:
    """Parse a description's TOML. Raises InputError if it is too large or malformed."""
    if len(content) > _MAX_DESCRIPTION_BYTES:
        raise InputError(
            f"The kernel description is too large. The limits are {format_bytes(MAX_CODE_BYTES)} "
            f"of source code and {format_bytes(MAX_HEADER_BYTES)} of headers."
        )
    text = _decode_text(content)
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
        raise InputError(
            f"The kernel description is not valid TOML: {str(error)[:200]}. Correct the file and "
            "try again."
        ) from None


def validate_description(values: Mapping[str, Any]) -> KernelDescription:
    """Validate a description's keys and values. Raises InputError that names the first problem."""
    try:
        return KernelDescription.model_validate(values)
    except ValidationError as error:
        raise _as_input_error(error, values) from None


def _as_input_error(error: ValidationError, values: Mapping[str, Any]) -> InputError:
    """Turn the first problem that pydantic found in `values` into an error for the user."""
    details = error.errors()[0]
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause
    problem = describe_invalid_document(error)
    location = details["loc"]
    if not location:
        return InputError(f"The description {problem.removeprefix('it ')}.")
    arguments = values.get("arguments")
    if location[0] == "arguments" and len(location) > 1 and isinstance(arguments, list):
        index = int(location[1])
        label = _argument_label(arguments[index], index)
        problem = problem.replace(f"arguments[{index}].", f"{label}: ")
        problem = problem.replace(f"arguments[{index}]", label)
    return InputError(f"In the description, {problem}.")


def _argument_label(argument: Any, index: int) -> str:
    """Refer to an unvalidated argument by its position from 1, and by its name if it has one."""
    name = argument.get("name") if isinstance(argument, dict) else None
    if name:
        return f"argument {index + 1} ({str(name)[:40]})"
    return f"argument {index + 1}"


def load_array_files(description: KernelDescription, read_file: FileReader) -> KernelDescription:
    """Load the array files that a description's arguments name, and attach them to a copy of it.

    A file that is not found is left out, and is reported later, when the description is planned.
    """
    names = {name for argument in description.arguments_and_globals for name in argument.files}
    contents = {name: read_file(name) for name in sorted(names)}
    files = {
        name: save_npy_file(name, content)
        for name, content in contents.items()
        if content is not None
    }
    return description.model_copy(update={"files": files})


def _decode_text(content: bytes) -> str:
    """Decode a text file, and convert its line endings to newlines."""
    return re.sub(r"\r\n?", "\n", decode_text(content))


def description_to_toml(description: KernelDescription, source: str = "") -> str:
    """Format a description as TOML.

    If `source` is given, the TOML refers to the source file by that path. Otherwise the code and
    its headers are embedded, so that the TOML stands alone.
    """
    code_keys = {"code", "headers"}
    remaining = description.model_dump(
        mode="json", exclude_defaults=True, exclude={"files", *_INTERNAL_KEYS, *code_keys}
    )
    values = {"kernel": remaining.pop("kernel")}
    if source:
        values["source"] = source
    for key in _TEXT_ONLY_KEYS:
        if key in remaining:
            values[key] = remaining.pop(key)
    values |= _digits_to_integers(remaining)
    lines = [f"{key} = {_format_inline(value)}" for key, value in values.items()]
    embedded = {} if source else description.model_dump(include=code_keys, exclude_defaults=True)
    return "\n".join([*lines, tomli_w.dumps(embedded, multiline_strings=True)])


def _format_inline(value: Any) -> str:
    """Format a value as inline TOML. A list of several tables gets a line for each table."""
    if isinstance(value, dict):
        pairs = ", ".join(f"{key} = {_format_inline(item)}" for key, item in value.items())
        return f"{{ {pairs} }}"
    if isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict):
        return "[\n" + "".join(f"  {_format_inline(table)},\n" for table in value) + "]"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_inline, value))}]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").rstrip()


def _digits_to_integers(value: Any) -> Any:
    """Recursively replace strings of digits with integers, which TOML writes without quotes."""
    if isinstance(value, dict):
        return {key: _digits_to_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_digits_to_integers(item) for item in value]
    is_digits = isinstance(value, str) and value.isascii() and value.isdigit()
    return int(value) if is_digits and len(value) <= _MAX_INTEGER_DIGITS else value
