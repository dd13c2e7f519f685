"""Starts the command line program that the wheel holds."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and so would the program
    os.execv(Path(__file__).with_name("bin") / "qfuse", ["qfuse", *sys.argv[1:]])


if __name__ == "__main__":
    main()
