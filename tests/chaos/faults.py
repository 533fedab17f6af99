"""Seeded faults: what happens to which process, when, and for how long."""

import asyncio
import random
import shutil
import time
from dataclasses import dataclass

from sembus import Unavailable
from sembus._local.disk import DiskGuard
from tests.chaos import disks
from tests.chaos.links import CLIENTS
from tests.support.stack import eventually

LEADER = "the log's leader"
WORKER = "a worker"
LINK_ACTIONS = ("cut", "mute", "deafen", "slow")
# How long a server's fault may go on costing answers: an election, and the clients' reconnects.
_AFTERMATH = 10
_GUARD_INTERVAL = 0.2


@dataclass(frozen=True)
class Fault:
    action: str  # the name of one of Nemesis's actions
    target: str
    seconds: float
    recover: bool = True  # whether the next fault waits until the target is ready again


def schedule(seed, targets, count, *, leader_kills=0, full_disks=0, poisons=0, links=0, longest=12.0):
    """Every pair of action and target comes up once before any comes up again."""
    rng = random.Random(seed)
    round = [(action, target) for action in ("kill", "pause") for target in targets]
    round += [("replace", target) for target in targets if target.startswith("router-")]
    pairs = _in_rounds(rng, round, count)
    linked = [target for target in [*targets, CLIENTS] if target != "gateway"]  # which no client here uses
    pairs += _in_rounds(rng, [(action, target) for action in LINK_ACTIONS for target in linked], links)
    if links:
        rng.shuffle(pairs)
    faults = []
    for action, target in pairs:
        # Some outlast leases and time-outs, so that a paused process wakes up replaced.
        long = rng.random() < (0.4 if target.startswith("router") else 0.15)
        seconds = rng.uniform(longest / 2, longest) if long else rng.uniform(0.1, longest / 6)
        faults.append(Fault(action, target, seconds, recover=rng.random() < 0.7))
    servers = [target for target in targets if target.startswith("nats")] or ["nats"]
    for fault in [
        *(Fault("kill", LEADER, rng.uniform(1, 8)) for _ in range(leader_kills)),
        *(Fault("fill", rng.choice(servers), rng.uniform(2, 6)) for _ in range(full_disks)),
        *(Fault("poison", WORKER, 0) for _ in range(poisons)),
    ]:
        faults.insert(rng.randint(0, len(faults)), fault)
    return faults


def _in_rounds(rng, round, count):
    pairs = []
    while len(pairs) < count:
        pairs += rng.sample(round, len(round))
    return pairs[:count]


class Nemesis:
    def __init__(self, workload, fragile, say):
        self._stack = workload.stack
        self._connection = workload.buses["auditor"]._session.connection
        self._history = workload.history
        self._fragile = fragile
        self._say = say
        self._rng = workload.rng("links")

    async def inflict(self, fault):
        stack = self._stack
        self.revive()
        target = fault.target
        if len(stack.servers) > 1 and target in (LEADER, *stack.servers):
            # Three servers promise to survive the loss of one.
            leader = await eventually(self._leader_of_whole_cluster, timeout=180, interval=0.3)
            target = leader if target == LEADER else target
        self._say(f"{fault.action} {target} for {fault.seconds:.1f} s")
        started = time.monotonic()
        await getattr(self, fault.action)(target, fault.seconds)
        if fault.recover and target in stack.processes:
            await asyncio.to_thread(stack.wait_ready, target)
        if target in (*stack.servers, CLIENTS):
            # TCP may take as long again to notice that a link is back.
            aftermath = _AFTERMATH + fault.seconds * (fault.action in LINK_ACTIONS)
            self._history.outages.append((started, time.monotonic() + aftermath))

    async def kill(self, target, seconds):
        self._stack.kill(target)
        await asyncio.sleep(seconds)
        self._stack.start(target, wait=False)

    async def pause(self, target, seconds):
        self._stack.pause(target)
        await asyncio.sleep(seconds)
        self._stack.resume(target)

    async def replace(self, target, seconds):
        """A replica leaves in good order, and a new one joins with an empty folder."""
        await asyncio.to_thread(self._stack.stop, target)
        shutil.rmtree(self._stack.data_dir / target / "router", ignore_errors=True)
        await asyncio.sleep(seconds)
        self._stack.start(target, wait=False)

    async def cut(self, target, seconds):
        peers = self._peers(target)
        with self._stack.dropping([link for peer in peers for link in ((target, peer), (peer, target))]):
            await asyncio.sleep(seconds)

    async def mute(self, target, seconds):
        with self._stack.dropping([(target, peer) for peer in self._peers(target)]):
            await asyncio.sleep(seconds)

    async def deafen(self, target, seconds):
        """What it writes is stored, and it hears no answer."""
        with self._stack.dropping([(peer, target) for peer in self._peers(target)]):
            await asyncio.sleep(seconds)

    async def slow(self, target, seconds):
        with self._stack.slowing(target):
            await asyncio.sleep(seconds)

    def _peers(self, target):
        """A server of a cluster may lose only the other servers, and keep its clients."""
        stack = self._stack
        if target not in stack.servers:
            return stack.servers
        among = len(stack.servers) > 1 and self._rng.random() < 0.5
        return [name for name in (stack.servers if among else [*stack.processes, CLIENTS]) if name != target]

    async def fill(self, target, seconds):
        """A lone server has the guard of `sembus up`. In a cluster, an operator restarts it."""
        stack, folder = self._stack, self._stack.data_dir / target
        guard = DiskGuard(stack.processes[target], folder, stack.env, self._say)
        check = guard.check if len(stack.servers) == 1 else lambda: None
        await asyncio.to_thread(disks.fill, folder)
        for _ in range(round(seconds / _GUARD_INTERVAL)):
            await asyncio.sleep(_GUARD_INTERVAL)
            await asyncio.to_thread(check)
        disks.make_room(folder)
        await asyncio.to_thread(check)
        if len(stack.servers) > 1:
            await self.kill(target, 0)

    async def poison(self, _target, _seconds):
        await eventually(lambda: self._fragile.send(fatal=True), timeout=180, interval=0.5)

    def revive(self):
        """A process that ended by itself is a finding, but the run goes on."""
        for name, process in self._stack.processes.items():
            if not process.running:
                self._history.incidents.append(f"{name} {process.ending}: {process.last_words()}")
                process.start()

    async def _leader_of_whole_cluster(self):
        try:
            info = await self._connection.jetstream.request(
                f"STREAM.INFO.{self._connection.streams.log.name}"
            )
        except Unavailable:
            return None
        cluster = info["cluster"]
        current = [peer for peer in cluster.get("replicas", ()) if peer["current"]]
        return cluster.get("leader") if len(current) == len(self._stack.servers) - 1 else None
