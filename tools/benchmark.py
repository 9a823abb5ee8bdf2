"""The same as ``gar benchmark``."""

import sys

from gar.cli import main

if __name__ == "__main__":
    main(["benchmark", *sys.argv[1:]])
