"""Text and Markdown files, folders of them and files of rows, as documents to ingest."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sembus._files.decoding import STDIN, read_text
from sembus._files.json_files import with_columns
from sembus._files.records import BadRow, Report, Row, spellings
from sembus._files.rows import ROW_SUFFIXES, read_rows
from sembus_core.errors import InvalidInput

_KINDS = {".md": "markdown", ".markdown": "markdown", ".mdx": "markdown", ".txt": "text", ".rst": "text"}
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_FRONT_TITLE = re.compile(r"^title:(.*)$", re.MULTILINE | re.IGNORECASE)
_HEADING = re.compile(r" {0,3}#{1,6}[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"(?:={3,}|-{3,})\s*")


def read_documents(
    sources: Iterable[str | Path],
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    report: Report = lambda remark: None,
) -> list[dict[str, Any]]:
    """Documents with `id` and `text`. They make one batch, so any fault raises InvalidInput."""
    documents: dict[str, dict[str, Any]] = {}
    for path in dict.fromkeys(file for source in sources for file in _files(Path(source))):
        whole = format.lower() == "text" if format else path.suffix.lower() not in ROW_SUFFIXES
        for document in _whole(path, encoding, report) if whole else _rows(path, format, encoding, report):
            if documents.setdefault(document["id"], document) != document:
                raise InvalidInput(f"{path}: two documents have the id {document['id']!r}; change one")
    return list(documents.values())


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _KINDS
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and file.is_file()
    )
    if not found:
        raise InvalidInput(f"{path} holds no file that ends in {', '.join(_KINDS)}; name the files instead")
    return found


def _whole(path: Path, encoding: str, report: Report) -> Iterator[dict[str, Any]]:
    text = read_text(path, encoding)
    if not text.strip():
        report(f"{path} is empty, and is skipped")
        return
    name = path.as_posix()
    if name == STDIN:
        name = f"stdin-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    kind = _KINDS.get(path.suffix.lower(), "text")
    title = _title(text) if kind == "markdown" else None
    yield {"id": name, "title": title or Path(name).stem, "kind": kind, "text": text}


def _title(markdown: str) -> str | None:
    """The front matter's title, else the first heading outside code."""
    if front := _FRONT_MATTER.match(markdown):
        if title := _FRONT_TITLE.search(front[1]):
            return title[1].strip().strip("\"'")
        markdown = markdown[front.end() :]
    previous, in_code = "", False
    for line in markdown.split("\n"):
        if line.lstrip().startswith(("```", "~~~")):
            in_code, line = not in_code, ""
        elif in_code:
            continue
        elif heading := _HEADING.fullmatch(line):
            words = heading[1].split()
            return " ".join(words if words[-1].strip("#") else words[:-1])
        elif previous and _UNDERLINE.fullmatch(line):
            return previous
        previous = line.strip()
    return None


def _rows(path: Path, format: str | None, encoding: str, report: Report) -> Iterator[dict[str, Any]]:
    rows = read_rows(path, format=format, encoding=encoding, columns=("id", "text"), report=report)
    for row in rows:
        if isinstance(row, Row):
            row = with_columns(row, [name for name in ("title", "kind") if spellings(name, row.fields)])
        if isinstance(row, Row) and not row.text("id"):
            row = BadRow(row.line, "its id is empty; give it one")
        if isinstance(row, BadRow):
            raise InvalidInput(f"{rows.name}: {row}")
        texts = {name: row.text(name) for name in ("id", "title", "kind") if name in row.fields}
        text = row.fields["text"]
        yield row.fields | texts | {"text": text if isinstance(text, str) else row.text("text")}
