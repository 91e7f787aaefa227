"""`python -m aqt`, the same as the `aqt` command."""

from aqt.cli import main

if __name__ == "__main__":
    main()
