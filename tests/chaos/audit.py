"""Reading the final state of the bus into the history, once the faults are over."""

import asyncio
import re
from contextlib import suppress

from sembus import Unavailable
from tests.chaos.workload import BUCKET, PUBLISHERS, WORD, secret_of
from tests.support.stack import eventually

TYPES = ["Job", "Case", "Document"]
ERASURE_SECONDS = 60
_SECRET = re.compile(rb"secretidx\d+end")


async def audit(stack, buses, history, patience):
    """`patience` is how long a delivery may still take after the bus says that all is routed."""
    auditor = buses["auditor"]
    await _read_proposals(auditor, history)
    await auditor.settle(timeout=600)
    for agent in PUBLISHERS:
        history.unmatched |= await _unmatched(buses[agent], agent)
    history.views["a replay"] = await _replay(auditor)
    # Each replica keeps an index of its own, so each is listed while it alone runs.
    replicas = [name for name in stack.processes if name.startswith("retrieval")]
    for replica in replicas:
        others = [name for name in replicas if name != replica]
        await asyncio.to_thread(stack.stop, *others)
        await auditor.settle(timeout=600)
        for mode in ("lexical", "semantic"):
            history.views[f"the {mode} index of {replica}"] = await _listing(auditor, history, mode)
        await asyncio.to_thread(stack.start, *others)

    async def all_arrived():
        """What has not come when nothing is waiting any more is lost."""
        decided = {proposal for proposal, _, _ in history.decisions}
        waiting = any(each.pending for each in await auditor.subscriptions(all_agents=True))
        return history.ballots.keys() <= decided and not waiting

    async def all_erased():
        found = await asyncio.to_thread(_forgotten_on_disk, stack.data_dir, history)
        history.still_on_disk = {
            f"{id} ({path})" for id, path in found if _in_reach(id, path, found, stack.servers)
        }
        history.out_of_reach = len(found) - len(history.still_on_disk)
        return not history.still_on_disk

    # What is still missing after these waits is for the checker to name.
    with suppress(AssertionError):
        await eventually(all_arrived, timeout=patience, interval=0.5)
    with suppress(AssertionError):
        await eventually(all_erased, timeout=ERASURE_SECONDS, interval=1)


async def _read_proposals(bus, history):
    for id, ballot in history.ballots.items():

        async def ended(id=id):
            with suppress(Unavailable):
                proposal = await bus.consensus.get(id)
                return proposal if proposal.status != "open" else None

        proposal = await eventually(ended, interval=0.2)
        ballot.final_statuses.add(str(proposal.status))
        ballot.recorded = dict(proposal.votes)


async def _unmatched(bus, agent):
    serials, after = set(), 0
    while entries := await bus.queue("unmatched", after=after, limit=500):
        serials |= {entry.artifact.payload["serial"] for entry in entries if entry.agent == agent}
        after = entries[-1].sequence
    return serials


async def _replay(bus):
    subscription = await bus.subscribe("replay", TYPES, start="beginning")
    await bus.settle(timeout=600)
    serials = set()
    while (await bus.subscriptions())[0].pending:
        for delivery in await subscription.fetch(1000, timeout=0.2):
            serials.add(delivery.artifact.payload["serial"])
            await delivery.ack()
    return serials


async def _listing(bus, history, mode):
    serials = set()
    for bucket in range(max(history.publishes, default=0) // BUCKET + 1):
        result = await bus.search(WORD, mode, 100, where={"bucket": bucket}, min_similarity=0)
        if result.degraded and mode == "semantic":
            history.incidents.append(f"a search of bucket {bucket} is degraded although all has settled")
        serials |= {hit.artifact.payload["serial"] for hit in result.hits}
    return serials


def _in_reach(id, path, found, servers):
    """A stream's leader overwrites a message when asked, so one that every server still has was missed."""
    if path.parts[0] not in servers:
        return True
    holders = {other.parts[0] for its, other in found if its == id and other.parts[1:-1] == path.parts[1:-1]}
    return "$SYS" not in path.parts and len(holders) == len(servers)


def _forgotten_on_disk(folder, history):
    forgotten = {secret_of(id).encode(): id for id, acknowledged in history.forgets.items() if acknowledged}
    found = set()
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            secrets = forgotten.keys() & _SECRET.findall(path.read_bytes())
            found |= {(forgotten[secret], path.relative_to(folder)) for secret in secrets}
    return found
