"""Errors whose message is written for the user: it names the cause and the fix."""


class InputError(ValueError):
    """The question cannot be asked as it stands."""


class DeviceError(RuntimeError):
    """The device is missing, or could not do what was asked."""


class NoPeerError(Exception):
    """A library has no function for this call."""
