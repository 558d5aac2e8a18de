"""Runs the program, so that its ranks, its signals or a crash leave the caller's process alone."""

import codecs
import contextlib
import fcntl
import json
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import tty
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from frcnn._errors import error_of
from frcnn._installation import PROGRAM, program_environment

StrPath = str | os.PathLike[str]
Overrides = Mapping[str, object]

ERASE_LINE = "\r\x1b[K"
ERROR = re.compile(r"(?:^|(?<=\x1b\[K))error: ", re.MULTILINE)


def text_of(value: object) -> str:
    """A string or a path goes as it would be typed, and any other value as JSON."""

    def plain(part: Any) -> Any:
        if isinstance(part, os.PathLike):
            return os.fspath(part)
        if hasattr(part, "tolist"):  # NumPy's arrays and numbers
            return part.tolist()
        return list(part) if isinstance(part, Iterable) else str(part)

    if not isinstance(value, str | int | float | list | Mapping | None):
        value = plain(value)
    return value if isinstance(value, str) else json.dumps(value, default=plain, ensure_ascii=False)


def override_words(overrides: Overrides | None) -> list[str]:
    """KEY=VALUE for each entry. A section, such as "train", may hold a dict of its keys."""
    words = []
    for key, value in (overrides or {}).items():
        if "." not in key and isinstance(value, Mapping):
            words += [f"{key}.{name}={text_of(part)}" for name, part in value.items()]
        else:
            words.append(f"{key}={text_of(value)}")
    return words


def option_words(options: Mapping[str, object]) -> list[str]:
    words = []
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                words.append(flag if value is True else f"{flag}={text_of(value)}")
    return words


class Log:
    """Shows the program's standard error on Python's, and keeps the error that ends it."""

    def __init__(self) -> None:
        self.error: str | None = None
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.columns = shutil.get_terminal_size().columns
        # A notebook knows a carriage return, but cannot erase a line.
        self.erase = ERASE_LINE if sys.stderr.isatty() else "\r" + " " * (self.columns - 1) + "\r"
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            # The program draws its progress bar only on a terminal.
            self.reader, self.writer = pty.openpty()
            tty.setraw(self.writer)
            fcntl.ioctl(self.writer, termios.TIOCSWINSZ, struct.pack("4H", 24, self.columns, 0, 0))
        else:
            self.reader, self.writer = os.pipe()

    def read(self) -> bytes:
        try:
            return os.read(self.reader, 1 << 16)
        except OSError:  # This is how a terminal ends.
            return b""

    def relay(self) -> None:
        while data := self.read():
            text = self.decoder.decode(data)
            if self.error is not None:
                self.error += text
                continue
            shown, *error = ERROR.split(text, maxsplit=1)
            self.error = error[0] if error else None
            with contextlib.suppress(OSError, UnicodeError):  # A lost log never ends a run.
                print(shown.replace(ERASE_LINE, self.erase), end="", file=sys.stderr, flush=True)


def wait_for(process: subprocess.Popen[bytes], log: Log) -> None:
    """Passes each Ctrl-C on, so that the first saves a run, and raises it once the program has ended."""
    try:
        log.relay()
        process.wait()
    except KeyboardInterrupt:
        process.send_signal(signal.SIGINT)
        wait_for(process, log)
        raise
    except BaseException:
        process.terminate()
        wait_for(process, log)
        raise


def run(command: str, arguments: Sequence[StrPath], **options: object) -> bytes:
    """The standard output of `frcnn COMMAND`."""
    words = ["frcnn", command, *option_words(options), "--", *arguments]
    environment = {**program_environment(), "FRCNN_STOPS_WITH_PARENT": "1"}
    log = Log()
    with open(log.reader, "rb"), tempfile.TemporaryFile() as output:
        with open(log.writer, "wb") as writer:
            # In a session of its own it gets a Ctrl-C once, from here, and not from the terminal as well.
            process = subprocess.Popen(
                words,
                executable=PROGRAM,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=writer,
                start_new_session=True,
            )
        wait_for(process, log)
        if status := process.returncode:
            ending = f"signal {-status}" if status < 0 else f"status {status}"
            raise error_of(status, (log.error or f"`frcnn {command}` ended with {ending}").rstrip())
        output.seek(0)
        return output.read()


def run_for_json(command: str, arguments: Sequence[StrPath], **options: object) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(run(command, arguments, json=True, **options))
    return result
