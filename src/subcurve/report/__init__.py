"""One self-contained web page about a fit."""

from subcurve.report.contents import write_report

__all__ = ["write_report"]
