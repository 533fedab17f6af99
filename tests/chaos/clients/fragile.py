"""A worker in a process of its own, which some messages kill, and which is started again each time."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import sembus
from tests.chaos.clients.workload import seen
from tests.chaos.history import FRAGILE, MAX_ATTEMPTS, Received

KILLED = 77


class Fragile:
    agents = ("foreman", "fragile")

    def __init__(self, workload):
        self._work = workload

    async def declare(self):
        await self._work.buses["fragile"].subscribe(FRAGILE, "Task", ack_wait=2)
        return [self._supervise()]

    def writers(self):
        return [self._give_tasks()]

    async def send(self, fatal):
        return await self._work.publish(
            self._work.buses["foreman"], self._work.draft("Task", {FRAGILE}, fatal=fatal)
        )

    async def _give_tasks(self):
        while await self._work.pause(0.5):
            await self.send(fatal=False)

    async def _supervise(self):
        stack, history = self._work.stack, self._work.history
        while True:
            with (stack.data_dir / "logs" / "fragile.log").open("ab") as log:
                process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-m", __name__),
                    cwd=Path(__file__).parents[3],
                    env=stack.client_env("fragile"),
                    stdout=asyncio.subprocess.PIPE,
                    stderr=log,
                    process_group=stack.group.id,
                )
            try:
                async for line in process.stdout:
                    history.received.append(Received(**json.loads(line)))
                if await process.wait() != KILLED:
                    history.incidents.append(f"the fragile worker ended with status {process.returncode}")
            finally:
                if process.returncode is None:
                    process.kill()
                    await process.wait()


async def work():
    async with sembus.Bus() as bus:

        @bus.handles(FRAGILE, max_attempts=MAX_ATTEMPTS)
        async def handle(artifact, delivery):
            [got] = seen(delivery, acked=not artifact.payload["fatal"])
            print(json.dumps(asdict(got)), flush=True)
            if artifact.payload["fatal"]:
                os._exit(KILLED)

        await bus.run()


if __name__ == "__main__":
    while True:
        with suppress(sembus.Unavailable):  # it may start while the bus is down
            asyncio.run(work())
