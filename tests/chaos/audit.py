"""Reading the final state of the bus into the history, once the faults are over."""

import asyncio
import re
from collections import Counter
from contextlib import suppress

from sembus import Unavailable
from sembus_core.protocol.history import MAX_TRACES, TRACES, TracesRequest
from tests.chaos.clients.correcting import as_seen
from tests.chaos.clients.workload import BUCKET, WORD, secret_of
from tests.chaos.history import PARKED
from tests.support.messages import files_under
from tests.support.stack import eventually

PROMISED_SECONDS = 60  # for erasing, and for expiring
RAFT_SNAPSHOT_SECONDS = 120  # a cluster keeps each write in its Raft log until then
_INTERRUPTED = re.compile(r"erasing message (\d+) of (\S+) was interrupted")
_SECRET = re.compile(rb"secretidx\d+end")


async def audit(work, patience, say):
    """`patience` is how long deliveries may still wait after the bus says that all is routed."""
    stack, history, auditor = work.stack, work.history, work.buses["auditor"]
    say("waiting for the last deliveries")
    await _read_proposals(auditor, history)
    await _wait(
        history, "deliveries are waiting", lambda: _all_arrived(auditor, history, but=PARKED), patience
    )
    say("reading traces")
    history.traces += [
        as_seen(each, final=True) for each in await _traces_of(auditor, history.acknowledged())
    ]
    await work.buses["claims"].resume(PARKED)
    await _wait(history, "parked deliveries are waiting", lambda: _all_arrived(auditor, history), patience)
    await _read_queues(auditor, history)
    ticks = [tick async for tick in auditor.list(type="Tick")]
    history.stored_ticks = {(tick.id, tick.revision) for tick in ticks}
    questions = [each for type in ("Question", "Riddle") async for each in auditor.list(type=type)]
    for trace in await _traces_of(auditor, [*ticks, *questions]):
        deliveries = [(each.id, each.state) for each in trace.deliveries]
        history.outcomes_traced[trace.artifact.id] = deliveries, [each.id for each in trace.caused]
    async for answer in auditor.list(type="Answer", where={"question": {"$exists": True}}):
        history.questions[answer.payload["question"]].stored.append(answer.id)

    async def all_expired():
        return not await auditor.count(type="Log")

    say("waiting for retention")
    await _wait(history, "logs have not expired", all_expired, PROMISED_SECONDS)
    say("reading the log and the indexes")
    await _read_views(stack, auditor, history)

    async def all_erased():
        found = await asyncio.to_thread(_forgotten_on_disk, stack.data_dir, history)
        logs = [path.read_text(errors="replace") for path in stack.data_dir.glob("**/logs/router*.log")]
        missed = _unreported(found, "".join(logs))
        history.still_on_disk = {f"{id} ({path})" for id, path in missed}
        history.interrupted = len(found) - len(missed)
        return not history.still_on_disk

    say("looking for forgotten text")
    cutting_raft_logs = RAFT_SNAPSHOT_SECONDS if len(stack.servers) > 1 else 0
    with suppress(AssertionError):  # the checker names what is left
        await eventually(all_erased, timeout=PROMISED_SECONDS + cutting_raft_logs, interval=1)


async def _wait(history, complaint, condition, seconds):
    async def holds():
        with suppress(Unavailable):  # the last fault may not be over for everybody
            return await condition()

    try:
        await eventually(holds, timeout=seconds, interval=0.3)
    except AssertionError:
        history.incidents.append(f"{complaint} after {seconds} s")


async def _all_arrived(bus, history, but=None):
    """What has not come when nothing is waiting any more is lost."""
    await bus.settle(timeout=600)
    decided = {proposal for proposal, _, _ in history.decisions}
    came = {got.serial for got in history.received}
    # No count shows a delayed artifact.
    delayed = (each for each in history.acknowledged() if each.delay and each.must_reach)
    if not history.ballots.keys() <= decided or any(each.serial not in came for each in delayed):
        return False
    # Twice, as a join that closes or a delivery that is escalated moves between two counts.
    for _ in range(2):
        if any(
            each.pending or each.open for each in await bus.subscriptions(all_agents=True) if each.name != but
        ):
            return False
        await asyncio.sleep(0.3)
    return True


async def _traces_of(bus, published):
    """Those of earlier revisions too."""
    revisions, traces = [each.revision for each in published], []
    for start in range(0, len(revisions), MAX_TRACES):
        request = TracesRequest(revisions=revisions[start : start + MAX_TRACES])
        traces += (await bus._session.call(TRACES, request)).traces
    return traces


async def _read_queues(bus, history):
    async def entries(queue):
        after = 0
        while page := await bus.queue(queue, after=after, limit=500):
            after = page[-1].sequence
            for entry in page:
                yield entry, entry.artifact.payload.get("serial") if entry.artifact else None

    async for entry, serial in entries("unmatched"):
        if serial is not None:
            history.unmatched[serial] = entry.resolved
    history.dead = [(entry.subscription, serial) async for entry, serial in entries("dead")]
    history.incidents += [
        f"{entry.id} was rejected: {entry.reason}" async for entry, _ in entries("rejected")
    ]


async def _read_views(stack, bus, history):
    types = sorted({publish.type for publish in history.publishes.values()})
    history.views["the list"] = {
        each.payload["serial"] for type in types async for each in bus.list(type=type)
    }
    history.views["a replay"] = await _replay(bus, types)
    # Each replica keeps an index of its own, so each is listed while it alone runs.
    replicas = [name for name in stack.processes if name.startswith("retrieval")]
    for replica in replicas:
        others = [name for name in replicas if name != replica]
        await asyncio.to_thread(stack.stop, *others)
        await bus.settle(timeout=600)
        for mode in ("lexical", "semantic"):
            history.views[f"the {mode} index of {replica}"] = await _listing(bus, history, mode)
        await asyncio.to_thread(stack.start, *others)


async def _read_proposals(bus, history):
    for id, ballot in history.ballots.items():

        async def ended(id=id):
            with suppress(Unavailable):
                proposal = await bus.consensus.get(id)
                return proposal if proposal.status != "open" else None

        proposal = await eventually(ended, interval=0.2)
        ballot.final_statuses.add(str(proposal.status))
        ballot.recorded = dict(proposal.votes)


async def _replay(bus, types):
    subscription = await bus.subscribe("replay", types, start="beginning")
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


def _unreported(found, router_log):
    """The server cannot finish an erasure that a kill or a full disk interrupted. The router must say so."""
    reported = Counter(stream for _, stream in set(_INTERRUPTED.findall(router_log)))

    def left_in(stream):
        return len({id for id, path in found if stream in path.parts})

    explained = {stream for stream, count in reported.items() if left_in(stream) <= count}
    return {(id, path) for id, path in found if explained.isdisjoint(path.parts)}


def _forgotten_on_disk(folder, history):
    forgotten = {secret_of(id).encode(): id for id, acknowledged in history.forgets.items() if acknowledged}
    found = set()
    for path in files_under(folder):
        with suppress(FileNotFoundError):
            secrets = forgotten.keys() & _SECRET.findall(path.read_bytes())
            found |= {(forgotten[secret], path.relative_to(folder)) for secret in secrets}
    return found
