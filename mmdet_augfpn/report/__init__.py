"""Tells a user how good a model is: in a few lines of text, and on one page."""

from .charts import History
from .page import write_report
from .text import figures_line, summary

__all__ = ['History', 'figures_line', 'summary', 'write_report']
