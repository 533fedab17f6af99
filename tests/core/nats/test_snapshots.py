from sembus_core.nats.snapshots import restore


async def test_a_chunk_that_nobody_heard_is_sent_again(connection, unique, monkeypatch):
    subject, refusals, taken = unique(), ["503"], []

    async def request(*_):
        return {"deliver_subject": subject}

    async def take(message):
        if refusals:
            return await connection.send(message.reply, b"", headers={"Status": refusals.pop()})
        taken.append(message.data)
        return await connection.send(message.reply, b"")

    monkeypatch.setattr(connection.jetstream, "request", request)
    await connection.subscribe(subject, take)
    await restore(connection, {"config": {"name": "stream"}}, [b"one", b"two"])
    assert taken == [b"one", b"two", b""]
