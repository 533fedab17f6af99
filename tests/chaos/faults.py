"""Seeded faults: which process is killed or paused, when, and for how long."""

import asyncio
import random
from dataclasses import dataclass

from sembus import Unavailable
from tests.support.stack import eventually

LEADER = "the log's leader"


@dataclass(frozen=True)
class Fault:
    action: str  # "kill" or "pause"
    target: str
    seconds: float
    recover: bool  # whether the next fault waits until the target is ready again


def schedule(seed, targets, count, leader_kills=0, longest=12.0):
    """Every pair of action and target comes up once before any comes up again."""
    rng = random.Random(seed)
    pairs = []
    while len(pairs) < count:
        round = [(action, target) for action in ("kill", "pause") for target in targets]
        pairs += rng.sample(round, len(round))
    faults = []
    for action, target in pairs[:count]:
        # Some outlast leases and time-outs, so that a paused process wakes up replaced.
        long = rng.random() < 0.2
        seconds = rng.uniform(longest / 2, longest) if long else rng.uniform(0.1, longest / 6)
        faults.append(Fault(action, target, seconds, recover=rng.random() < 0.7))
    for _ in range(leader_kills):
        faults.insert(rng.randint(0, len(faults)), Fault("kill", LEADER, rng.uniform(1, 8), recover=True))
    return faults


class Nemesis:
    def __init__(self, stack, connection, history, say):
        self._stack = stack
        self._connection = connection
        self._history = history
        self._say = say

    async def inflict(self, fault):
        stack = self._stack
        self.revive()
        target = fault.target
        if len(stack.servers) > 1 and target in (LEADER, *stack.servers):
            # Three servers promise to survive the loss of one.
            leader = await eventually(self._leader_of_whole_cluster, timeout=180, interval=0.3)
            target = leader if target == LEADER else target
        self._say(f"{fault.action} {target} for {fault.seconds:.1f} s")
        if fault.action == "kill":
            stack.kill(target)
            await asyncio.sleep(fault.seconds)
            stack.start(target, wait=False)
        else:
            stack.pause(target)
            await asyncio.sleep(fault.seconds)
            stack.resume(target)
        if fault.recover:
            await asyncio.to_thread(stack.wait_ready, target)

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
