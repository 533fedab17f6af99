"""A data folder keeps its model until it is told otherwise, since another one voids every stored vector."""

import json
from collections.abc import Mapping
from pathlib import Path

from sembus_core.errors import InvalidInput

_MODEL = "SEMBUS_MODEL"
_PROVIDER = "SEMBUS_EMBEDDING_URL"
_NAMES = (_MODEL, _PROVIDER, "SEMBUS_EMBEDDING_MODEL")
# These change the vectors too. The provider's key is a secret, and is never written down.
_OPTIONS = ("_PROMPT", "_DIMENSIONS", "_WINDOW_BYTES")


def _choice(env: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in env.items()
        if value and (name in _NAMES or (name.startswith("SEMBUS_") and name.endswith(_OPTIONS)))
    }


def with_kept_model(folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    path = folder / "model.json"
    given = _choice(env)
    if _MODEL in given or _PROVIDER in given or not path.exists():
        return dict(env)
    try:
        kept = _choice(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, AttributeError):
        raise InvalidInput(f"cannot read {path}; name the folder's model with --model") from None
    return {**env, **kept, **given}


def keep_model(folder: Path, env: Mapping[str, str]) -> None:
    """Call it once the model has loaded, so that a misspelt name is not kept."""
    choice = _choice(env)
    if choice:
        if _MODEL in choice and Path(choice[_MODEL]).is_dir():
            choice[_MODEL] = str(Path(choice[_MODEL]).resolve())
        draft = folder / "model.json.new"
        draft.touch(mode=0o600)
        draft.write_text(json.dumps(choice, indent=2) + "\n", encoding="utf-8")
        draft.replace(folder / "model.json")
