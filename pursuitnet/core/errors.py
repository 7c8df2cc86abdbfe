"""The exception for errors that the user can correct."""


class InputError(ValueError):
    """A setting, file or device is invalid. The message is one line and names the cause."""


def require(condition: object, message: str) -> None:
    """Raise `InputError(message)` unless `condition` is true."""
    if not condition:
        raise InputError(message)
