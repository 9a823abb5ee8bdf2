"""The same as ``gar test``."""

import sys

from gar.cli import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
