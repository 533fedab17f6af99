"""Real services on threads of the test's process, in a namespace of their own: they start at once."""

import asyncio
import importlib
import secrets
import threading

import sembus
from sembus_core.settings import Settings
from sembus_service import Service
from sembus_service.runner import _work
from tests.support.stack import wait_until


class Running(threading.Thread):
    def __init__(self, name, settings, wire):
        super().__init__(daemon=True)
        self.service = Service(name, settings)
        self.wire = wire or importlib.import_module(f"sembus_{name}.__main__").wire
        self.loop = asyncio.new_event_loop()
        self.start()

    def run(self):
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self.serve())

    async def serve(self):
        async with self.service.resources:
            working = asyncio.create_task(_work(self.service, self.wire))
            await self.service.stopping.wait()
            for tasks in ([working], self.service.tasks):
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    def stop(self):
        self.loop.call_soon_threadsafe(self.service.stop)
        self.join(20)
        assert not self.is_alive(), "\n".join(map(repr, asyncio.all_tasks(self.loop)))


class InProcess:
    """As `Stack`. A name such as "retrieval-2" is one more replica."""

    def __init__(self, url, folder):
        self.url, self.data_dir, self.namespace = url, folder, f"n{secrets.token_hex(4)}"
        self.running = {}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop(*self.running)

    def bus(self, agent="local"):
        return sembus.Bus(self.url, agent=agent, namespace=self.namespace)

    def start(self, *names, wait=True, wire=None, **settings):
        for name in names:
            service = name.partition("-")[0]
            own = {"url": self.url, "namespace": self.namespace, "data_dir": self.data_dir} | settings
            self.running[name] = Running(service, Settings(agent=service, **own), wire)
        if wait:
            self.wait_ready(*names)

    def wait_ready(self, *names):
        wait_until(lambda: all(self.status(name).ready for name in names), interval=0.01)

    def status(self, name):
        return self.running[name].service.status()

    def stop(self, *names):
        for name in names:
            self.running.pop(name).stop()
