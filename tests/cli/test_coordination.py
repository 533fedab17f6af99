"""Joins, delays, schedules and questions in the shell."""

from tests.support.messages import take


async def test_a_join_is_declared_listed_and_printed_with_its_members(run, bus, kind):
    types = [word for suffix in "AB" for word in ("--type", kind + suffix)]
    assert "--join-by" in run("subscribe", "j", *types, "--within", "1d", status=1).err
    run("subscribe", "j", *types, "--join-by", f"{kind}A=id", "--join-by", f"{kind}B=order", "--within", "1d")
    run("publish", "-", "--type", kind + "A", "--id", "id", stdin="id,text\nO-1,ordered\n")
    await bus.settle()
    assert f"waiting for {kind}B" in run("trace", "O-1").out
    assert run("subscriptions").out.splitlines()[1].split()[-4:] == ["within", "1d", "1", "0"]
    run("publish", "-", "--type", kind + "B", "--delay", "0.1s", stdin='{"order": "O-1", "text": "paid"}')
    _, first, second = run("tail", "j", "--limit", "1").out.splitlines()
    assert "ordered" in first and second.startswith("+") and "paid" in second


async def test_a_schedule_shows_its_next_tick(run, bus, kind):
    run(
        "schedule",
        "nightly",
        '{"job": "sweep"}',
        "--type",
        kind,
        "--cron",
        "0 3 * * *",
        "--timezone",
        "Asia/Tokyo",
    )
    assert "0 3 * * * in Asia/Tokyo" in run("schedules").out and "18:00:00" in run("subscriptions").out
    assert (await bus.schedules())[0].spec.artifact.payload == {"job": "sweep"}
    run("unschedule", "nightly")
    assert "cron" in run("schedule", "bad", "--type", kind, "--cron", "nightly", status=1).err
    assert await bus.schedules() == []


async def test_a_question_is_asked_and_answered_by_hand(run, bus, kind, unique):
    asker = unique("asker")
    ask = ("ask", "Who is on call?", "--type", kind, "--id", "q", "--visible-to", bus.agent)
    assert "no subscription takes" in run(*ask, agent=asker, status=1).err
    questions = await bus.subscribe("questions", kind)
    assert "no answer after" in run(*ask, "--timeout", "0.1", agent=asker, status=1).err
    run("reply", "q", "the storage team\nuntil Friday", "--producer", asker)
    await take(questions, 1)
    assert run(*ask, agent=asker).out == "the storage team\nuntil Friday\n"
    assert run(*ask, "--json", agent=asker).records[0]["visible_to"] == sorted([asker, bus.agent])
