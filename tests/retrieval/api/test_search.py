from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel, Field

from sembus import Artifact, InvalidInput, TooLarge
from tests.support.cli import sembus
from tests.support.messages import drain, metric

MODES = ["hybrid", "semantic", "lexical"]
NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def found(bus, kind):
    async def search(query, mode="hybrid", top_k=5, **options):
        await bus.settle()
        return [hit.artifact.id for hit in (await bus.search(query, mode, top_k, type=kind, **options)).hits]

    return search


@pytest.fixture
def store(bus, kind):
    return lambda **texts: bus.publish_many(Artifact(type=kind, id=id, payload=t) for id, t in texts.items())


async def test_a_models_python_names_work_where_it_has_aliases(bus):
    class Claim(BaseModel):
        order_id: int = Field(alias="orderId")
        what_happened: str = Field(alias="whatHappened")

    await bus.publish_many([Claim(orderId=n, whatHappened="My suitcase is lost") for n in (1, 2)])
    await bus.settle()
    options = {"type": Claim, "where": {"order_id": 2}, "field": "what_happened"}
    hits = (await bus.search("lost suitcase", **options)).hits
    assert [hit.artifact.payload["orderId"] for hit in hits] == [2]
    assert [each.payload["orderId"] for each in await bus.context("lost suitcase", **options)] == [2]


async def test_each_mode_finds_by_its_own_means(store, found):
    await store(meaning="The airline mislaid my suitcase", word="Fees of the tennis club", other="Onion soup")
    assert await found("lost luggage fee", "semantic", 1) == ["meaning"]
    assert await found("lost luggage fee", "lexical") == ["word"]
    assert set(await found("lost luggage fee")) == {"meaning", "word"}


@pytest.mark.parametrize("mode", MODES)
async def test_filters_apply_before_ranking(bus, kind, found, mode):
    close = [Artifact(type=kind, payload={"text": f"refund of order {n}", "team": "a"}) for n in range(15)]
    distant = [
        Artifact(type=kind, id=f"b{n}", payload={"text": f"the tall trees stand in order {n}", "team": "b"})
        for n in range(5)
    ]
    await bus.publish_many(close + distant)
    hits = await found("refund of order", mode, where={"team": "b"}, min_similarity=0)
    assert sorted(hits) == [f"b{n}" for n in range(5)]


async def test_a_script_without_spaces_is_found_by_word(store, found):
    await store(a="订单退款已经处理完毕", b="天气很好")
    assert await found("退款", "lexical") == ["a"]


async def test_a_negative_filter_keeps_absent_keys(store, found):
    await store(a={"text": "item", "v": 5}, b={"text": "item"}, c={"text": "item", "v": 1})
    assert sorted(await found("item", where={"v": {"$ne": 1}})) == ["a", "b"]


@pytest.mark.parametrize("mode", MODES)
async def test_a_thread_is_searched_alone(bus, kind, found, mode):
    threads = {"a": "customer-17", "b": "customer-18", "c": None}
    await bus.publish_many(
        Artifact(type=kind, id=id, payload="refund", thread=t) for id, t in threads.items()
    )
    assert await found("refund", mode, where={"@thread": "customer-17"}) == ["a"]


@pytest.mark.parametrize("mode", ["hybrid", "lexical"])
async def test_a_ticket_is_found_by_word_in_any_of_its_fields(store, found, mode):
    ticket = {"text": "I was charged twice this month", "ref": "ZX-90817", "from": "ann@corp.example"}
    await store(ticket=ticket | {"plan": "platinum"}, other={"text": "I was charged twice this month"})
    for query in ("ZX-90817", "ann@corp.example", "platinum"):
        assert await found(query, mode, 1) == ["ticket"]


@pytest.mark.parametrize("references", [1, 80], ids=["one passage", "several"])
async def test_a_tickets_other_fields_do_not_move_its_similarity(bus, kind, store, references):
    text = "I was charged twice this month"
    labels = {"refs": [f"ZX-{90817 + n}" for n in range(references)], "from": "ann@corp.example"}
    await store(ticket=labels | {"text": text, "plan": "platinum"}, bare=text)
    await bus.settle()
    for query in ("double payment", "ZX-90817"):
        first, second = (await bus.search(query, "semantic", type=kind, min_similarity=0)).hits
        assert first.similarity == pytest.approx(second.similarity, abs=0.005)


async def test_fusion_invents_no_hit(store, found):
    await store(a="Onion soup recipe")
    assert await found("quarterly tax deadline") == []


async def test_a_profile_looks_past_any_shortlist(bus, kind, found):
    old = [f"refund for order {n}" for n in range(500)]
    await bus.publish_many(old, type=kind, created_at=NOW - timedelta(days=90))
    await bus.publish("I would like my money back", type=kind, id="new", created_at=NOW)
    for mode in ("hybrid", "semantic"):
        assert await found("refund for order", mode, 1, profile="recent", now=NOW) == ["new"]


async def test_a_hit_shows_the_terms_of_its_score(bus, kind):
    await bus.publish("refund", type=kind, confidence=0.8, created_at=NOW - timedelta(hours=24))
    await bus.settle()
    [hit] = (await bus.search("refund", "semantic", type=kind, profile="recent", now=NOW)).hits
    assert (hit.terms.recency, hit.score) == pytest.approx((0.5, 0.3 + 0.08 + 0.3), abs=0.001)


async def test_a_restricted_artifact_is_found_by_no_other_agent(stack, bus, kind, unique):
    await bus.publish("secret merger plan", type=kind, visible_to=["a"])
    await bus.settle()
    async with stack.bus(unique()) as other, stack.bus("a") as allowed:
        assert [(await other.search("merger plan", mode, type=kind)).hits for mode in MODES] == [[], [], []]
        assert await other.context("merger plan", type=kind) == []
        assert len(await allowed.context("merger plan", type=kind)) == 1


@pytest.mark.parametrize("mode", MODES)
async def test_top_3_is_a_prefix_of_top_10(store, found, mode):
    await store(**{f"n{n}": f"refund {'please ' * (n % 4)}" for n in range(30)})
    assert await found("refund please", mode, 3) == (await found("refund please", mode, 10))[:3]


async def test_a_client_finds_its_own_write_at_once_and_only_its_latest_revision(bus, kind):
    await bus.publish("first wording", type=kind, id="a")
    await bus.publish("second phrasing", type=kind, id="a")
    assert len((await bus.search("phrasing", "lexical", type=kind)).hits) == 1
    assert (await bus.search("wording", "lexical", type=kind)).hits == []


async def test_a_field_is_searched_alone(store, found):
    await store(a={"title": "refund", "body": "parcel"}, b={"title": "parcel", "body": "refund"})
    assert [await found("refund", mode, 1, field="title") for mode in MODES] == [["a"]] * 3


async def test_query_syntax_is_plain_text(store, found):
    await store(a="refund policy")
    assert await found('refund AND -policy "( text:* [', "lexical") == ["a"]
    assert await found("*:*", "lexical") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": " "}, "empty"),
        ({"mode": "hybird"}, "did you mean 'hybrid'"),
        ({"profile": "recnt"}, "did you mean 'recent'"),
        ({"where": {"a": {"$regx": "a"}}}, r"\$regex"),
        ({"top_k": 101}, "100"),
    ],
)
async def test_a_mistake_is_named(bus, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        await bus.search(**{"query": "refund"} | arguments)


async def test_context_pages_past_top_k_and_leaves_out_the_artifact_in_hand(bus, kind):
    await bus.publish_many([{"text": f"refund for order {n}", "n": n} for n in range(150)], type=kind)
    await bus.settle()
    rare = await bus.context("refund", 0, 3, type=kind, where=lambda each: each.payload["n"] % 50 == 7)
    assert sorted(each.payload["n"] for each in rare) == [7, 57, 107]
    seen = []

    @bus.consumes(kind)
    async def look(artifact):
        seen.extend(each.id for each in await bus.context(artifact.payload["text"], type=kind))

    await bus.publish("refund for order", type=kind, id="in hand")
    await bus.settle()
    await bus.run(idle=0.5)
    assert len(seen) == 10 and "in hand" not in seen


async def test_notes_are_filtered_by_breadcrumbs_and_private_ones_stay_so(stack, bus, unique):
    await bus.notes.write("token expiry fixed", 0.9, {"decisions": ["jwt"]}, outcome="success")
    await bus.notes.write("token leak suspected", private=True)
    await bus.settle()
    where = {"confidence": {"$gte": 0.8}, "breadcrumbs.decisions": {"$contains": "jwt"}, "outcome": "success"}
    assert len((await bus.notes.search("token", where=where)).hits) == 1
    assert len((await bus.notes.search("token")).hits) == 2
    async with stack.bus(unique()) as other:
        [hit] = (await other.notes.peek(bus.agent, "token")).hits
        assert hit.artifact.confidence == 0.9 and (await other.notes.search("token")).hits == []


async def test_a_document_is_cited_by_its_best_passage_and_not_ingested_twice(bus):
    subscription = await bus.subscribe("s", "Document", from_agents=[bus.agent])
    text = "The garden was quiet in the morning light. " * 80 + "Lost luggage costs a fee of forty euros."
    documents = [{"id": "terms", "title": "Terms", "text": text}, {"id": "blank", "text": ""}]
    assert [each.id for each in (await bus.ingest(documents)).failed] == ["blank"]
    assert all(each.unchanged for each in (await bus.ingest(documents)).documents)
    assert len(await drain(bus, subscription)) == 2
    [hit] = (await bus.search("lost luggage fees", where={"@producer": bus.agent})).hits
    [span] = hit.passage.spans
    assert hit.passage.chunk > 0 and "forty euros" in text[span.start : span.end] == hit.passage.text


async def test_an_oversize_document_refuses_its_whole_batch(bus):
    with pytest.raises(TooLarge, match="large"):
        await bus.ingest([{"id": "small", "text": "needle"}, {"id": "large", "text": "x" * 2_000_000}])
    assert (await bus.search("needle", where={"@producer": bus.agent})).hits == []


async def test_a_short_text_that_is_routed_and_indexed_reaches_the_model_once(stack, bus, kind):
    await bus.subscribe("s", kind, semantic_match="refund")
    await bus.publish("warm up", type=kind)
    await bus.settle()
    before = metric(stack, "embedder", "sembus_embedder_model_inputs_total")
    await bus.publish_many([f"{kind} number {n}" for n in range(200)], type=kind)
    await bus.settle()
    assert 200 <= metric(stack, "embedder", "sembus_embedder_model_inputs_total") - before <= 220


async def test_the_commands_ingest_search_note_and_forget(stack, bus, tmp_path):
    def run(*args, **options):
        return sembus(*args, url=stack.url, agent=bus.agent, **options)

    (tmp_path / "faq.md").write_text("# Baggage\n\nLost luggage costs forty euros.\n")
    assert "Ingested 1 document." in run("ingest", tmp_path).out
    assert "1 unchanged" in run("ingest", tmp_path).out
    mine = ("--where", f"@producer={bus.agent}")
    assert "forty euros" in run("search", "luggage", *mine).out
    assert "forty euros" in run("context", "lost luggage", *mine).out
    run("note", "suitcases go missing in winter")
    assert "winter" in run("notes", "suitcase").out
    id = run("search", "luggage", "--mode", "lexical", "--json", *mine).records[0]["artifact"]["id"]
    assert run("reindex", id, "--json").records[0]["pending"] == 0
    run("forget", id)
    assert "has no artifact" in run("forget", id, status=1).err
    assert run("index-status", "--json").records[0]["dimension"] == 384
