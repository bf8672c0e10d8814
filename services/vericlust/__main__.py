"""Runs the command line as `python -m vericlust`."""

import sys

from vericlust.cli import console

if __name__ == "__main__":
    sys.exit(console())
