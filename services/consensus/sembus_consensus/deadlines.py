"""Closing the proposals whose time is up."""

import asyncio
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from sembus_consensus.publisher import Publisher
from sembus_consensus.record_log import RecordLog
from sembus_consensus.state import ProposalState
from sembus_core.protocol.consensus_records import ExpiryRecord

_INTERVAL_SECONDS = 0.25
_ANNOUNCED_AT_ONCE = 64
# The replica that took a request announces its result; the others step in only after this long.
_HEAD_START = timedelta(seconds=2)


async def expire(records: RecordLog, proposals: Iterable[ProposalState]) -> list[ProposalState]:
    """This clock only says when to ask. The stream's time on the record decides."""
    now = datetime.now(UTC)
    due = [proposal for proposal in proposals if proposal.is_open and proposal.deadline < now]
    if due:
        await records.append(*(ExpiryRecord(id=proposal.id) for proposal in due))
    return due


async def sweep(records: RecordLog, publisher: Publisher) -> None:
    """Finish what nobody asks about: deadlines, and artifacts that a dead replica had yet to publish."""
    state = records.state
    while True:
        await asyncio.sleep(_INTERVAL_SECONDS)
        if not state.importing:
            due = await expire(records, state.open.values())
            overdue = datetime.now(UTC) - _HEAD_START
            due += [state.proposals[id] for id, since in state.unannounced.items() if since < overdue]
            for start in range(0, len(due), _ANNOUNCED_AT_ONCE):
                await asyncio.gather(*map(publisher.announce, due[start : start + _ANNOUNCED_AT_ONCE]))
