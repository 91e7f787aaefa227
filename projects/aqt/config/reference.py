"""Writes the tables of docs/configuration.md from the declared settings: `python -m aqt.config.reference FILE`."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from aqt.config.defaults import declared_settings, detector_settings
from aqt.detectors import DETECTORS
from aqt.runtime.settings import Setting

START, END = "<!-- Written by: python -m aqt.config.reference docs/configuration.md -->", "<!-- End of the tables -->"
_OWN_TABLES = (
    "MODEL.DETECTOR",
    "MODEL.LOSS",
    "MODEL.ADAPTATION",
    "MODEL.TEACHER",
    "DATASETS",
    "INPUT",
    "SOLVER",
    "MODEL",
)
_OTHERS = "Other keys"


def with_current_tables(page: str) -> str:
    """`page`, with a table for each section of keys between its two marks."""
    rows = defaultdict(list)
    built_in = [name for name, entry in DETECTORS.items() if entry.detector.__module__.startswith("aqt.")]
    for key, setting in declared_settings().items():
        owners = [name for name in DETECTORS if key in detector_settings(name)]
        built_in_owners = [name for name in built_in if name in owners]
        if owners and not built_in_owners:
            continue
        section = next((section for section in _OWN_TABLES if key.startswith(f"{section}.")), _OTHERS)
        only = f"{' and '.join(built_in_owners)} only: " if 0 < len(built_in_owners) < len(built_in) else ""
        name = key.removeprefix(f"{section}.")
        rows[section].append(f"| `{name}` | {_shown(setting.default)} | {only}{_meaning(setting)} |")
    tables = []
    for section in ("MODEL", *_OWN_TABLES[:-1], _OTHERS):
        tables.append("\n".join([f"### {section}", "", "| key | default | meaning |", "|---|---|---|", *rows[section]]))
    before, after = page.partition(START)[0], page.partition(END)[2]
    return "\n\n".join([before + START, *tables, END + after])


def _meaning(setting: Setting) -> str:
    if isinstance(setting.allowed, tuple) and len(setting.allowed) > 1:
        return f"{setting.meaning}: {', '.join(setting.allowed)}"
    return setting.meaning


def _shown(default: Any) -> str:
    if isinstance(default, list | tuple):
        return ", ".join(map(str, default)) or "none"
    if isinstance(default, str):
        return f"`{default}`" if default else "none"
    return str(default).lower()


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_current_tables(path.read_text()))
