from sembus_core.protocol.names import shard_of
from tests.chaos.faults import Fault
from tests.chaos.history import violations
from tests.chaos.run import run
from tests.support.stack import Stack, eventually


async def test_kills_and_pauses_lose_nothing_and_a_planted_loss_is_caught(tmp_path):
    async def plant(connection, workload):
        """Without its consumer a subscription gets nothing more."""
        await connection.jetstream.request(
            f"CONSUMER.DELETE.sembus~deliveries~worker~{shard_of('thirds')}.thirds"
        )
        enough = workload.acknowledged + 50
        await eventually(lambda: workload.acknowledged > enough)

    with Stack(tmp_path, ("router", "embedder", "retrieval", "consensus")) as stack:
        faults = [Fault("kill", name, 0.2, recover=True) for name in stack.processes]
        faults += [Fault("pause", name, 0.5, recover=True) for name in ("router", "nats")]
        history = await run(
            stack, faults, seed=3, publishes=1500, rate=120, gap=0.3, patience=12, tamper=plant
        )
    [cases] = violations(history).values()
    assert all("thirds" in case for case in cases), cases
