"""One chaos run: a workload and a schedule of faults against a running stack."""

import asyncio
import random
from contextlib import AsyncExitStack

from tests.chaos.audit import audit
from tests.chaos.faults import Nemesis
from tests.chaos.history import History
from tests.chaos.workload import PUBLISHERS, VOTERS, Workload

AGENTS = (*PUBLISHERS, *VOTERS, "worker", "team", "librarian", "auditor")


async def run(
    stack, faults, *, seed, publishes, rate, gap=1.5, patience=90, say=lambda line: None, tamper=None
):
    """Goes on until every fault is inflicted and `publishes` are acknowledged, and returns the history.

    `tamper(workload)` runs after the faults, while the clients are still at work.
    """
    history = History()
    rng = random.Random(seed)
    async with AsyncExitStack() as exits:
        buses = {agent: await exits.enter_async_context(stack.bus(agent)) for agent in AGENTS}
        connection = buses["auditor"]._session.connection
        workload = Workload(buses, history, seed)
        nemesis = Nemesis(stack, connection, history, say)
        async with asyncio.TaskGroup() as tasks:
            receivers = [tasks.create_task(loop) for loop in await workload.declare()]
            writers = [tasks.create_task(loop) for loop in workload.writers(rate)]
            for number, fault in enumerate(faults, 1):
                # Each fault meets traffic: the next one waits for its share of the publishes.
                await _until(workload, publishes * number // (len(faults) + 1), nemesis)
                await asyncio.sleep(rng.uniform(0, gap))
                say(f"fault {number} of {len(faults)}, after {workload.acknowledged:,} publishes")
                await nemesis.inflict(fault)
            nemesis.revive()
            await asyncio.to_thread(stack.wait_ready)
            if tamper:
                await tamper(workload)
            await _until(workload, publishes, nemesis)
            workload.stopping.set()
            await asyncio.gather(*writers)
            say("checking")
            await audit(stack, buses, history, patience)
            nemesis.revive()
            for receiver in receivers:
                receiver.cancel()
    return history


async def _until(workload, acknowledged, nemesis):
    async with asyncio.timeout(600):
        while workload.acknowledged < acknowledged:
            nemesis.revive()
            await asyncio.sleep(0.1)
