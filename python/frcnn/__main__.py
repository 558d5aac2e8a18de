"""The `frcnn` command: this process becomes the program."""

import os
import signal
import sys

from frcnn._errors import RunError
from frcnn._installation import PROGRAM, program_environment


def main() -> None:
    try:
        environment = program_environment()
    except RunError as error:
        sys.exit(f"error: {error}")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a program would inherit that.
    os.execve(PROGRAM, ["frcnn", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
