"""What a page is made of. All strings are plain text, which the template escapes."""

from dataclasses import dataclass, field
from typing import NamedTuple

from aqt.visualization.figure import Figure


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


class Chart(NamedTuple):
    """The picture holds no user's text. The page sets the title and legend, in any script that the browser has."""

    title: str
    svg: bytes
    legend: dict[str, str]  # a CSS colour for each name
    note: str = ""


@dataclass
class Section:
    """Shown in the order of its fields."""

    title: str
    findings: list[str] = field(default_factory=list)  # set large
    warnings: list[str] = field(default_factory=list)
    paragraphs: list[str] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    listings: dict[str, str] = field(default_factory=dict)
