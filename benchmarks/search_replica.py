"""How soon a new retrieval replica is ready from a snapshot, against embedding all texts."""

import json
import shutil
import time

import uvloop

from benchmarks.common import hardware, options, pool_texts, print_table
from benchmarks.load import cpu_seconds, model_inputs, running
from tests.support.stack import eventually


async def until_whole(stack, bus, count):
    """From the start of a process with an empty folder, until every text is found by meaning."""
    shutil.rmtree(stack.data_dir / "retrieval", ignore_errors=True)
    started, inputs, before = time.perf_counter(), model_inputs(stack), cpu_seconds(stack)
    stack.start("retrieval")
    await bus.settle(timeout=3600)
    result = await bus.search("a table for two")
    seconds = time.perf_counter() - started
    assert not result.degraded and (await bus.index_status()).vectors >= count
    cpu = sum(now - before.get(name, 0) for name, now in cpu_seconds(stack).items() if name != "client")
    return [seconds, cpu, int(model_inputs(stack) - inputs)]


def snapshot_position(stack):
    lines = [line for line in stack.logs("retrieval").splitlines() if "snapshot_taken" in line]
    return json.loads(lines[-1])["position"] if lines else 0


async def main():
    parser = options(__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    given = parser.parse_args()
    print(hardware(), flush=True)
    with running(("router", "embedder")) as stack:
        async with stack.bus() as bus:
            await bus.publish_many(pool_texts(given.data)[: given.count], type="Text")
            rows = [["The log", *await until_whole(stack, bus, given.count)]]
            await eventually(lambda: snapshot_position(stack) >= given.count, 600, 0.5)
            for _ in range(given.repeats):
                stack.stop("retrieval")
                rows.append(["A snapshot", *await until_whole(stack, bus, given.count)])
    header = ["From", "Seconds", "CPU seconds of all services", "Texts embedded"]
    print_table(f"A new replica on {given.count:,} texts", header, rows)


if __name__ == "__main__":
    uvloop.run(main())
