"""``python -m skoutlier``."""

import sys

from skoutlier.cli import main

if __name__ == "__main__":
    sys.exit(main())
