"""One chaos run: a workload and a schedule of faults against a running stack."""

import asyncio
from contextlib import AsyncExitStack

from tests.chaos.audit import audit
from tests.chaos.clients.conversing import Conversing
from tests.chaos.clients.coordinating import Coordinating
from tests.chaos.clients.correcting import Correcting
from tests.chaos.clients.fragile import Fragile
from tests.chaos.clients.routing import Routing
from tests.chaos.clients.voting import Voting
from tests.chaos.clients.workload import Workload
from tests.chaos.faults import Nemesis

AGENTS = {"auditor"}.union(
    *(kind.agents for kind in (Routing, Voting, Correcting, Coordinating, Conversing, Fragile))
)


async def run(
    stack, faults, *, seed, publishes, rate, gap=1.5, patience=90, say=lambda line: None, tamper=None
):
    """Goes on until every fault is inflicted and `publishes` are acknowledged, and returns the history.

    `tamper(workload)` runs after the faults, while the clients are still at work.
    """
    async with AsyncExitStack() as exits:
        buses = {agent: await exits.enter_async_context(stack.bus(agent)) for agent in AGENTS}
        work = Workload(stack, buses, seed)
        rng, fragile = work.rng("gaps"), Fragile(work)
        clients = [
            Routing(work, rate),
            Voting(work),
            Correcting(work),
            Coordinating(work),
            Conversing(work),
            fragile,
        ]
        nemesis = Nemesis(work, fragile, say)
        async with asyncio.TaskGroup() as tasks:
            receivers = [tasks.create_task(loop) for each in clients for loop in await each.declare()]
            writers = [tasks.create_task(loop) for each in clients for loop in each.writers()]
            for number, fault in enumerate(faults, 1):
                # Each fault meets traffic: the next one waits for its share of the publishes.
                await _until(work, publishes * number // (len(faults) + 1), nemesis)
                await asyncio.sleep(rng.uniform(0, gap))
                say(f"fault {number} of {len(faults)}, after {work.acknowledged:,} publishes")
                await nemesis.inflict(fault)
            nemesis.revive()
            await asyncio.to_thread(stack.wait_ready)
            if tamper:
                await tamper(work)
            await _until(work, publishes, nemesis)
            say("stopping")
            work.stopping.set()
            await asyncio.gather(*writers)
            await audit(work, patience, say)
            nemesis.revive()
            for receiver in receivers:
                receiver.cancel()
    return work.history


async def _until(work, acknowledged, nemesis):
    async with asyncio.timeout(600):
        while work.acknowledged < acknowledged:
            nemesis.revive()
            await asyncio.sleep(0.1)
