"""Errors whose message is written for the user: it names the cause and the fix."""


class InputError(ValueError):
    """The question cannot be asked as it stands."""


class DeviceError(RuntimeError):
    """The device is missing, or could not do what was asked."""


class NoPeerError(Exception):
    """A library has no function for this call."""


def quoted(text: str) -> str:
    """What the user wrote, short enough for a message."""
    return repr(text if len(text) <= 40 else f"{text[:40]}…")
