"""Name a model, and find its converted copy in the user's cache folder."""

import hashlib
import os
import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from sembus_core.errors import Unavailable

MANIFEST = "sembus.json"
# The exit status of a conversion whose last line of output gives the cause and the remedy.
EXPLAINED = 3
# Raise this when a conversion would come out differently.
_FORMAT = 3


class Converted(BaseModel):
    dimension: int
    window: int
    pooling: Literal["mean", "cls"]
    prompts: tuple[str, str, str]


class Unsupported(BaseModel):
    """Kept in place of a conversion, so that it is not tried at every start."""

    reason: str


_MANIFESTS: TypeAdapter[Converted | Unsupported] = TypeAdapter(Converted | Unsupported)


def model_name(source: str) -> str:
    """The name that vectors carry. A folder is named by its content, so a retrained model is a new one."""
    folder = Path(source)
    if not folder.is_dir():
        if source.startswith(("/", ".", "~")):
            raise Unavailable(f"The model folder {source} does not exist; correct --model (SEMBUS_MODEL).")
        return source
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if path.is_file() and path.suffix != ".md" and not any(p.startswith(".") for p in relative.parts):
            with path.open("rb") as file:
                digest.update(relative.as_posix().encode() + hashlib.file_digest(file, "sha256").digest())
    return f"{folder.resolve().name}@{digest.hexdigest()[:12]}"


def converted_folder(model: str) -> Path:
    """It appears by one rename, so it is whole if it exists."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    readable = re.sub(r"[^A-Za-z0-9_-]+", "-", model)[-80:]
    return cache / "sembus" / f"{readable}-{hashlib.sha256(model.encode()).hexdigest()[:8]}-int8-v{_FORMAT}"


def read_manifest(folder: Path) -> Converted | Unsupported:
    return _MANIFESTS.validate_json((folder / MANIFEST).read_bytes())
