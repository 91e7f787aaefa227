"""One HTML page on what adaptation did in one or more runs."""

from aqt.report.page import write_report

__all__ = ["write_report"]
