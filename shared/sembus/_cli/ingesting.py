"""What `sembus ingest` does once the files are read."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sembus._cli import output
from sembus._client.bus import Bus
from sembus._client.searching import as_document
from sembus._files.documents import Documents
from sembus_core.errors import InvalidInput, TooLarge, Unavailable
from sembus_core.log.codec import encode_artifact, payload_limit
from sembus_core.protocol.artifacts import Artifact, digest
from sembus_core.protocol.names import check_name
from sembus_core.protocol.search import IngestReport


def check_source(paths: Sequence[str], source: str | None, sync: bool) -> None:
    if source is not None:
        check_name(source)
    if sync and source is None:
        raise InvalidInput("--sync needs to know which documents are this folder's; add --source NAME")
    for path in paths if sync else ():
        if not Path(path).is_dir():
            raise InvalidInput(f"--sync takes folders, and {path} is none; check the path")


async def keep_apart(bus: Bus, found: Documents, envelope: dict[str, Any]) -> None:
    """Give another id to each file whose relative path is the id of another folder's file."""
    origins = {id: _origin(path) for id, path in found.paths.items()}
    spares = {id: f"{Path.cwd().name}-{origin[:6]}/{id}" for id, origin in origins.items()}
    keys = await _stored_keys(bus, [*spares, *spares.values()])
    for id, spare in spares.items():
        if spare not in keys and (id not in keys or keys[id].startswith(f"{origins[id]}:")):
            continue
        if spare in keys or ":" in keys[id]:
            found.by_id[spare] = found.by_id.pop(id) | {"id": spare}
            found.paths[spare] = found.paths[id]
            if id in found.named:
                found.named.add(spare)
            if spare not in keys:
                output.warn(f"{id} is another folder's, so this one is {spare}; --replace would replace it")
        elif keys[id] != as_document(found.by_id[id] | envelope, 0).idempotency_key:
            output.warn(
                f"skipped {id}: it differs from a document with that id, whose folder is not known; "
                "add --replace if that is the same file, or else --source NAME"
            )
            del found.by_id[id]
            found.skipped.add(id)
            found.named.add(id)  # so that the exit status tells of it


def _origin(path: Path) -> str:
    """Stands for the file's place, in the document's idempotency key, without showing it to readers."""
    return digest(str(path.parent.resolve() / path.name))[:16]


async def _stored_keys(bus: Bus, ids: list[str]) -> dict[str, str]:
    try:
        states = await bus._parts["Search"]._states(ids, after=None, wait=0)
    except Unavailable as error:
        raise Unavailable(
            f"cannot tell whether the paths are taken, unless you give --source: {error}"
        ) from None
    return {id: state.idempotency_key or "" for id, state in zip(ids, states, strict=True) if state}


def fitting(bus: Bus, found: Documents, envelope: dict[str, Any]) -> list[Artifact]:
    """The documents that this server takes. The others are named, and count as skipped."""
    limit = payload_limit(bus._session.connection.nc.max_payload)
    artifacts = []
    for number, (id, document) in enumerate(found.by_id.items(), 1):
        artifact = as_document(document | envelope, number)
        if id in found.paths:
            key = f"{_origin(found.paths[id])}:{artifact.idempotency_key}"
            artifact = artifact.model_copy(update={"idempotency_key": key})
        try:
            encode_artifact(artifact, limit)
        except TooLarge as error:
            output.warn(f"skipped {id[:200]}: {error}")
            found.skipped.add(id)
        else:
            artifacts.append(artifact)
    return artifacts


def show_report(report: IngestReport) -> None:
    if output.wants_json():
        output.show(report.documents, {})
    for document in report.documents:
        if document.replaced:
            output.remark(f"Replaced {document.id}.")
    unchanged = sum(document.unchanged for document in report.documents)
    output.say(
        f"Ingested {output.count(len(report.documents) - unchanged, 'document')}"
        + (f"; {unchanged:,} unchanged." if unchanged else ".")
    )
    by_cause: dict[str | None, list[str]] = {}
    for document in report.failed:
        by_cause.setdefault(document.error, []).append(document.id)
    for cause, ids in by_cause.items():
        others = f" and {len(ids) - 1:,} more" if len(ids) > 1 else ""
        output.warn(f"no vectors for {ids[0]}{others}: {cause}")


async def stale_ids(bus: Bus, found: Documents, source: str) -> list[str]:
    """This agent's documents of the source whose files are gone or empty. A skipped file is neither."""
    stored = bus.list("Document", {"@producer": bus.agent, "source": source})
    ids = {artifact.id async for artifact in stored if artifact.id.startswith(f"{source}/")}
    return sorted(ids - found.by_id.keys() - found.skipped)


def agree_to_forget(ids: Sequence[str]) -> None:
    for id in ids:
        output.remark(f"Gone or empty: {id}")
    print(
        f"Forget {output.count(len(ids), 'document')} for good? [y/N] ", end="", file=sys.stderr, flush=True
    )
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InvalidInput("nothing is forgotten; answer y, or add --yes")
