import importlib

import pytest


@pytest.fixture
def convert(tmp_path):
    """Gives the content of a page, a Word file or a PDF, read in this process."""

    def convert(kind, data):
        path = tmp_path / f"file.{kind}"
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        reader = getattr(importlib.import_module(f"sembus._files.documents.{kind}"), f"read_{kind}")
        return reader(path, "utf-8")

    return convert
