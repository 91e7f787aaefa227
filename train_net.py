#!/usr/bin/env python
"""Train or evaluate a recipe. The same as `aqt train`."""

import sys

from aqt.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
