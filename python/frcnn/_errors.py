"""The program's exit statuses, as exceptions."""


class InputError(ValueError):
    """The call, the config or the data is wrong. The program answers this with status 2."""

    __module__ = "frcnn"


class RunError(RuntimeError):
    """The input was fine but the work failed, as on a full disk. The program answers this with status 1."""

    __module__ = "frcnn"


def error_of(status: int, message: str) -> Exception:
    return InputError(message) if status == 2 else RunError(message)
