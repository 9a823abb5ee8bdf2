"""The same as ``gar train``."""

import sys

from gar.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
