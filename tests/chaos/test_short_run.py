from tests.chaos.faults import WORKER, Fault
from tests.chaos.rules import violations
from tests.chaos.run import run
from tests.support.stack import Stack


async def test_kills_and_pauses_lose_nothing_and_a_planted_loss_is_caught(tmp_path):
    stolen = []

    async def steal_one_delivery(workload):
        history = workload.history
        subscription = await workload.buses["worker"].subscription("thirds")
        while not stolen:
            for delivery in await subscription.fetch():
                serial = delivery.artifact.payload["serial"]
                publish = history.publishes[serial]
                seen = any((got.subscription, got.serial) == ("thirds", serial) for got in history.received)
                if seen or publish.id in history.forgets:
                    await delivery.nak()
                else:
                    workload.spared.add(publish.id)
                    stolen.append(publish)
                    await delivery.ack()
        await subscription.close()

    with Stack(tmp_path, ("router", "embedder", "retrieval", "consensus")) as stack:
        faults = [Fault("kill", name, 0.2) for name in stack.processes]
        faults += [Fault("pause", name, 0.5) for name in ("router", "nats")]
        faults.insert(0, Fault("poison", WORKER, 0))
        history = await run(
            stack, faults, seed=3, publishes=1000, rate=120, gap=0.3, tamper=steal_one_delivery
        )
    [lost] = stolen
    assert violations(history) == {
        "undelivered": [f"{lost.id} (revision {lost.revision}) never reached thirds"],
        "untrue_traces": [
            f"the trace of number {lost.serial} says that thirds acknowledged it, which it had not"
        ],
    }
