"""The parts that a report's page is made of. All strings are plain text, which the template escapes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from aqt.runtime.errors import InputError
from aqt.visualization.figure import Figure

logger = logging.getLogger(__name__)


class Table(NamedTuple):
    """A table of text, whose first column names the rows."""

    title: str
    header: list[str]
    rows: list[list[str]]


class Chart(NamedTuple):
    """A chart as an SVG picture. The page sets its title and legend as text, so that they show in any script."""

    title: str
    svg: bytes
    legend: dict[str, str]  # a CSS colour for each name
    note: str = ""


@dataclass
class Section:
    """One titled part of the page. Its contents are shown in the order of these fields."""

    title: str
    findings: list[str] = field(default_factory=list)  # set large
    warnings: list[str] = field(default_factory=list)
    paragraphs: list[str] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    listings: dict[str, str] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)  # With these, it is laid out as the page's summary.

    def add_chart(self, chart: Chart | None) -> None:
        """Add the chart, if there is one."""
        if chart:
            self.charts.append(chart)

    @property
    def is_empty(self) -> bool:
        """Whether it has only its title."""
        return self == Section(self.title)


@contextmanager
def noting_failure(section: Section, failure: str) -> Iterator[None]:
    """Turn an `InputError` into a paragraph of `section` that begins with `failure`, and into a warning in the log."""
    try:
        yield
    except InputError as error:
        section.paragraphs.append(f"{failure}: {str(error).rstrip('.')}.")
        logger.warning("%s", section.paragraphs[-1])
