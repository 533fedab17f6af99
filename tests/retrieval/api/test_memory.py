"""Citations, exact tokens and corrections, with the real model."""

import pytest

from sembus import Artifact
from sembus_core.protocol.search import SEARCH, SearchRequest

HANDBOOK = {
    "Parking": ("Staff may leave cars on level two of the garage.", "where can I put my vehicle?"),
    "Parental leave": ("New parents get sixteen weeks at full pay.", "time off after having a baby"),
    "Laptops": ("Broken computers are swapped by the help desk within a day.", "my notebook stopped working"),
    "Expenses": ("Send receipts within 30 days to be paid back.", "how do I get reimbursed?"),
    "Canteen": ("Lunch is served from noon, with a vegan dish daily.", "where to eat plant-based food"),
    "Fire": (
        "When the bell rings, take the stairs and meet in the yard.",
        "how do we evacuate the building?",
    ),
}


@pytest.fixture
def store(bus, kind):
    return lambda texts: bus.publish_many(Artifact(type=kind, id=id, payload=t) for id, t in texts.items())


@pytest.fixture
def ids(bus, kind):
    async def search(query, mode="hybrid", top_k=5):
        await bus.settle()
        return [hit.artifact.id for hit in (await bus.search(query, mode, top_k, type=kind)).hits]

    return search


async def test_a_paraphrase_finds_its_section_and_an_uncovered_question_no_match(bus):
    text = "# Handbook\n\n" + "".join(f"## {name}\n\n{body}\n\n" for name, (body, _) in HANDBOOK.items())
    await bus.ingest([{"id": "handbook", "title": "Handbook", "text": text}])
    mine = {"@producer": bus.agent}
    for name, (body, question) in HANDBOOK.items():
        [hit] = (await bus._session.call(SEARCH, SearchRequest(query=question, where=mine, passages=3))).hits
        assert hit.passage.heading == f"Handbook > {name}" and hit.passage.text.endswith(body)
        assert hit.passages[0] == hit.passage and len({each.chunk for each in hit.passages}) == 3
    assert not (await bus.search("how long is parental leave?", where=mine)).no_match
    assert not (await bus.search("garage", "lexical", where=mine)).no_match
    unrelated = await bus.search("which level of compression does the archive use?", where=mine)
    assert unrelated.hits and unrelated.no_match


async def test_the_exact_token_comes_before_its_look_alikes(store, ids):
    padding = " It was noticed on Tuesday during the weekly review of the open items." * 6
    pairs = [
        ("10.0.1.2", "10.0.2.1"),
        ("C++", "C"),
        ("C#", "C"),
        ("ann.lee@corp.com", "lee.ann@corp.com"),
        ("2.9.10", "2.10.9"),
        ("max_age", "age max"),
    ]
    texts = {f"exact{n}": f"Trouble with {exact}.{padding}" for n, (exact, _) in enumerate(pairs)}
    await store(texts | {f"other{n}": f"{other} {other}" for n, (_, other) in enumerate(pairs)})
    for mode in ("lexical", "hybrid"):
        for n, (exact, _) in enumerate(pairs):
            assert await ids(exact, mode, 1) == [f"exact{n}"], (mode, exact)


async def test_a_token_is_found_inside_a_longer_one(store, ids):
    await store(
        {"url": "see https://10.0.1.2:8080/src/auth.py in v1.2.3", "near": "10 0 1 2, py auth, 3.2.1"}
    )
    assert [await ids(query, "lexical", 1) for query in ("10.0.1.2", "auth.py", "1.2.3")] == [["url"]] * 3


async def test_an_artifact_is_found_by_its_id(bus, kind, store, ids):
    await store({"INV-2041": "Chairs for the office", "other": "INV-2041 is overdue", "INV-2014": "INV"})
    for mode in ("lexical", "hybrid"):
        assert (await ids("INV-2041", mode))[:2] == ["INV-2041", "other"]
        assert "INV-2041" in await ids("what was on INV-2041?", mode, 2)
    assert not (await bus.search("INV-2014", "lexical", type=kind)).no_match


async def test_a_rare_code_in_a_long_ticket_outranks_short_look_alikes(store, ids):
    story = "The night shift reported that the conveyor slowed down and the operator restarted it twice. "
    texts = {f"short{n}": f"Alarm E{1000 + 37 * n}" for n in range(20)}
    texts |= {f"other{n}": f"Order {n} was shipped" for n in range(400)}
    await store(texts | {"long": f"{story * 12} The panel showed E8711. {story * 12}"})
    assert [await ids("alarm E8711", mode, 1) for mode in ("lexical", "hybrid")] == [["long"]] * 2


async def test_case_and_optional_marks_do_not_matter_in_any_script(bus, kind, store):
    words = {
        "İstanbul": "istanbul",
        "Ёлка": "елка",
        "ΟΔΟΣ": "οδός",
        "Straße": "STRASSE",
        "שָׁלוֹם": "שלום",
        "كَتَبَ": "كتب",
        "Vie\u0323\u0302t": "viet",
    }
    await store({f"n{n}": f"x {word} y" for n, word in enumerate(words)} | {"voiced": "がっこう"})
    for word, query in words.items():
        [hit] = (await bus.search(query, "lexical", type=kind)).hits
        assert [hit.passage.text[start:end] for start, end in hit.highlights] == [word]
    assert (await bus.search("かっ", "lexical", type=kind)).hits == []


async def test_a_correction_comes_directly_above_for_those_who_may_see_it(stack, bus, kind, unique):
    async def seen(reader, mode="hybrid", top_k=5):
        await reader.settle()
        hits = (await reader.search("upload limit", mode, top_k, type=kind)).hits
        assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
        return [(hit.artifact.id, hit.superseded_by and hit.superseded_by.id) for hit in hits]

    wrong = await bus.publish("The upload limit is 10", type=kind, id="wrong")
    await bus.publish("There is a limit on each upload of large files too", type=kind, id="other")
    plain = [("wrong", None), ("other", None)]
    async with stack.bus(unique()) as author, stack.bus(unique()) as outsider:
        fix = await author.publish(
            "It is 50 now", type="Note", id="fix", supersedes=wrong, visible_to=[bus.agent]
        )
        for mode in ("hybrid", "lexical", "semantic"):
            assert await seen(bus, mode) == [("fix", None), ("wrong", "fix"), ("other", None)]
        assert await seen(bus, top_k=1) == [("fix", None)] and await seen(outsider) == plain
        await bus.publish("No, 60", type="Note", id="again", supersedes=fix)
        assert (await seen(bus))[:3] == [("again", None), ("fix", "again"), ("wrong", "fix")]
        await author.forget("fix")
        assert await seen(bus) == [("again", None), ("wrong", "again"), ("other", None)]
    await bus.publish("It is 70", type="Note", id="last", supersedes=wrong)
    await bus.publish("The upload limit is 80", type=kind, id="wrong")
    assert await seen(bus) == plain
