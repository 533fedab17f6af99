"""The one place that reads users' files, as people and spreadsheets save them."""

from .documents import read_documents
from .records import BadRow, Row
from .rows import Rows, read_rows
from .yaml_files import read_yaml

__all__ = ["BadRow", "Row", "Rows", "read_documents", "read_rows", "read_yaml"]
