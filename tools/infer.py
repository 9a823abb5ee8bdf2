"""The same as ``gar predict``."""

import sys

from gar.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])
