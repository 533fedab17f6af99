"""The one place that reads users' files, as people and spreadsheets save them."""

from sembus._files.documents import read_documents
from sembus._files.records import BadRow, Row
from sembus._files.rows import Rows, read_rows
from sembus._files.yaml_files import read_yaml

__all__ = ["BadRow", "Row", "Rows", "read_documents", "read_rows", "read_yaml"]
