"""What `sembus ingest` does once the files are read."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sembus._cli import output
from sembus._client.bus import Bus
from sembus._client.searching import as_document
from sembus._files.documents import Documents
from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.log.codec import encode_artifact, payload_limit
from sembus_core.protocol.artifacts import Artifact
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


def fitting(bus: Bus, found: Documents, envelope: dict[str, Any]) -> list[Artifact]:
    """The documents that this server takes. The others are named, and count as skipped."""
    limit, artifacts = payload_limit(bus._session.connection.nc.max_payload), []
    for number, (id, document) in enumerate(found.by_id.items(), 1):
        artifact = as_document(document | envelope, number)
        try:
            encode_artifact(artifact, limit)
        except TooLarge as error:
            output.warn(f"skipped {id[:200]}: {error}")
            found.skipped.add(id)
        else:
            artifacts.append(artifact)
    return artifacts


def show_report(report: IngestReport, source: str | None) -> None:
    if output.wants_json():
        output.show(report.documents, {})
    replaced = [document.id for document in report.documents if document.replaced]
    for id in replaced:
        output.remark(f"Replaced {id}.")
    if replaced and source is None:
        output.remark("To keep apart projects that have the same paths, give each a --source NAME.")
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
