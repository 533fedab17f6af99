"""Find the files, choose each one's reader, and give the documents their ids."""

import hashlib
import mimetypes
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sembus._files.decoding import STDIN, read_text
from sembus._files.documents.converter import Converter
from sembus._files.documents.markdown import TOO_MUCH_TEXT, Content, Unreadable, title_of
from sembus._files.json_files import with_columns
from sembus._files.records import BadRow, Report, Row, spellings
from sembus._files.rows import ROW_SUFFIXES, read_rows
from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.limits import MAX_BATCH_BYTES, MAX_BATCH_DOCUMENTS, MAX_PAYLOAD_BYTES

_TEXT = {".md": "markdown", ".markdown": "markdown", ".mdx": "markdown", ".txt": "text", ".rst": "text"}
_CONVERTED = {".pdf": "pdf", ".docx": "docx", ".html": "html", ".htm": "html", ".xhtml": "html"}
_KINDS = _TEXT | _CONVERTED
_UNKNOWN = "is of an unknown kind; save it as PDF, DOCX, HTML, Markdown or text"
_OFFICE = {".doc", ".odt", ".ods", ".odp", ".xls", ".xlsx", ".ppt", ".pptx", ".epub", ".pages"}

Progress = Callable[[int], AbstractContextManager[Callable[[int], None]]]


@dataclass
class Documents:
    by_id: dict[str, dict[str, Any]] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)  # the ids of files that are there, and not empty
    named: set[str] = field(default_factory=set)  # the ids of files that were given, not found in a folder
    paths: dict[str, Path] = field(default_factory=dict)  # of those whose id is a relative path


class _File(NamedTuple):
    path: Path
    id: str
    named: bool


def read_documents(
    paths: Iterable[str | Path],
    *,
    source: str | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    report: Report = lambda remark: None,
    progress: Progress = lambda total: nullcontext(lambda steps: None),
) -> Documents:
    """A file that cannot be read is reported and skipped. A wrong path, encoding or row is an error."""
    files = {file.path: file for path in paths for file in _files(Path(path), source, report)}
    _check_count(sum(file.named or file.path.suffix.lower() in _KINDS for file in files.values()))
    size = 0
    found = Documents(named={file.id for file in files.values() if file.named})
    with closing(Converter()) as converter, progress(len(files)) as advance:
        for file in files.values():
            try:
                for document in _documents(file, source, format, encoding, converter, report):
                    _add(found, document, file, source)
                    size += len(document["text"])
                    if size > MAX_BATCH_BYTES:
                        raise TooLarge(f"a batch has at most {MAX_BATCH_BYTES:,} bytes; split it")
            except Unreadable as error:
                report(f"skipped {file.path}: it {error}")
                found.skipped.add(file.id)
            advance(1)
    return found


def _check_count(documents: int) -> None:
    if documents > MAX_BATCH_DOCUMENTS:
        raise _too_many()


def _too_many() -> TooLarge:
    return TooLarge(f"a batch has at most {MAX_BATCH_DOCUMENTS:,} documents; split it")


def _add(found: Documents, document: dict[str, Any], file: _File, source: str | None) -> None:
    id = document["id"]
    if source and document.setdefault("source", source) != source:
        raise InvalidInput(f"{file.path} has a column `source`; rename it, or leave out --source")
    if found.by_id.setdefault(id, document) != document:
        raise InvalidInput(f"{file.path}: two documents have the id {id!r}; change one")
    _check_count(len(found.by_id))
    if id == file.id and not source and not file.path.is_absolute():
        found.paths[id] = file.path


def _files(path: Path, source: str | None, report: Report) -> list[_File]:
    def file(found: Path, inside: Path) -> _File:
        # macOS spells an accented name in another form than the other systems.
        id = f"{source}/{unicodedata.normalize('NFC', inside.as_posix())}" if source else found.as_posix()
        return _File(found, os.fsencode(id).decode(errors="backslashreplace"), found == path)

    def refuse(error: OSError) -> None:
        raise InvalidInput(f"cannot read {error.filename} ({error.strerror}); check its permissions")

    if not path.is_dir():
        if str(path) != STDIN and not path.exists():
            raise InvalidInput(f"cannot read {path} (No such file or directory); check the path")
        return [file(path, Path(path.name))]
    found = []
    for folder, folders, names in os.walk(path, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for link in filter(Path.is_symlink, (Path(folder, name) for name in folders)):
            report(f"skipped {link}: it is a link to a folder; name it to ingest it")
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    if not any(each.suffix.lower() in _KINDS for each in found):
        kinds = ", ".join(_KINDS)
        raise InvalidInput(f"{path} holds no file that ends in {kinds}; name the files instead")
    return [file(each, each.relative_to(path)) for each in sorted(found)]


def _documents(
    file: _File, source: str | None, format: str | None, encoding: str, converter: Converter, report: Report
) -> Iterator[dict[str, Any]]:
    path = file.path
    id = file.id
    suffix = file.path.suffix.lower()
    as_text = (format or "").lower() == "text"
    kind = _KINDS.get(suffix)
    if not file.named and not (kind and path.is_file()):
        raise Unreadable("holds rows; name it to ingest them" if suffix in ROW_SUFFIXES else _UNKNOWN)
    if suffix in _CONVERTED and not (as_text and kind == "html"):
        kind = _CONVERTED[suffix]
        content = converter.read(path, kind, encoding) if path.stat().st_size else Content("")
    elif not as_text and (format or suffix in ROW_SUFFIXES):
        for row in _rows(path, format, encoding, report):
            yield row | {"id": f"{source}/{row['id']}"} if source else row
        return
    else:
        kind = _TEXT.get(suffix, "text")
        content = Content(_text(path, encoding))
    if not content.text.strip():
        report(f"{path} is empty, and is skipped")
        return
    for warning in content.warnings:
        report(f"{path} {warning}")
    if str(path) == STDIN:
        id = f"{id.removesuffix(STDIN)}stdin-{hashlib.sha256(content.text.encode()).hexdigest()[:16]}"
    title = content.title or (None if kind == "text" else title_of(content.text))
    yield {"id": id, "title": title or Path(id).stem, "kind": kind, "text": content.text}


def _text(path: Path, encoding: str) -> str:
    if path.suffix.lower() in _OFFICE:
        raise Unreadable(_UNKNOWN)
    # No encoding takes more than four bytes for what is one in UTF-8.
    if str(path) != STDIN and path.stat().st_size > 4 * MAX_PAYLOAD_BYTES:
        raise Unreadable(TOO_MUCH_TEXT)
    try:
        return read_text(path, encoding)
    except InvalidInput:
        # Advice about encodings is no help with an image or an archive.
        media = mimetypes.guess_type(path.name)[0] or ""
        if media.startswith(("image/", "audio/", "video/", "application/zip", "application/x-tar")):
            raise Unreadable(_UNKNOWN) from None
        raise


def _rows(path: Path, format: str | None, encoding: str, report: Report) -> Iterator[dict[str, Any]]:
    try:
        rows = read_rows(
            path,
            format=format,
            encoding=encoding,
            columns=("id", "text"),
            limit=MAX_BATCH_DOCUMENTS,
            report=report,
        )
    except TooLarge:
        raise _too_many() from None
    _check_count(rows.total or 0)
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
