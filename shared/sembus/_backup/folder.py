"""Stored format: a backup's folder. SHA256SUMS covers every other file, and is written last."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from sembus_core.errors import InvalidInput
from sembus_core.protocol.base import Message

_FORMAT = 1
_MANIFEST = "backup.json"
_SUMS = "SHA256SUMS"
_SUM = re.compile(r"([0-9a-f]{64})  ([\w.-]+)", re.ASCII)

Config = dict[str, Any]


class Snapshot(Message):
    file: str
    config: Config
    state: Config


class Consumers(Message):
    """A stream of deliveries and its consumers, as they were after the log was copied."""

    stream: Config
    consumers: list[Config]


class Manifest(Message):
    sembus_backup: int = _FORMAT
    namespace: str
    taken_at: datetime
    server_version: str = ""
    snapshots: list[Snapshot]  # in the order taken; the log is last
    deliveries: list[Consumers]


class Draft:
    """A backup that is being written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: set[Path] = set()

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        path = self._folder / name
        self.files.add(path)
        path.touch(mode=0o600)
        with path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())

    def finish(self, manifest: Manifest) -> None:
        with self.open(_MANIFEST) as file:
            file.write(manifest.encode())
        sums = "".join(f"{_checksum(path)}  {path.name}\n" for path in sorted(self.files))
        with self.open(_SUMS) as file:
            file.write(sums.encode())


@contextmanager
def writing(folder: Path) -> Iterator[Draft]:
    """A failed backup leaves no file, and an earlier one is never written over."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidInput(f"{folder} is not an empty folder; give each backup a new one")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = Draft(folder)
    try:
        yield draft
    except BaseException:
        for path in draft.files:
            path.unlink(missing_ok=True)
        raise


def read_manifest(folder: Path) -> Manifest:
    """After checking every file."""

    def damaged(cause: str) -> InvalidInput:
        return InvalidInput(f"the backup in {folder} is cut or damaged ({cause}); use another copy")

    if not (folder / _SUMS).is_file():
        raise InvalidInput(
            f"{folder} holds no finished backup ({_SUMS} is missing); name a folder that `sembus backup` "
            "wrote, or for an export use `sembus import`"
        )
    sums = {name: digest for digest, name in _SUM.findall((folder / _SUMS).read_text("latin-1"))}

    def check(name: str) -> None:
        if not (folder / name).is_file():
            raise damaged(f"{name} is missing")
        if sums.get(name) != _checksum(folder / name):
            raise damaged(f"{name} does not match {_SUMS}")

    check(_MANIFEST)
    text = (folder / _MANIFEST).read_bytes()
    if _Version.decode(text).sembus_backup > _FORMAT:
        raise InvalidInput(f"the backup in {folder} is of a newer format; upgrade sembus")
    manifest = Manifest.decode(text)
    for snapshot in manifest.snapshots:
        check(snapshot.file)
    return manifest


class _Version(Message):
    sembus_backup: int


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
