"""The engine in process, with an embedder whose vectors are made of a text's words."""

import asyncio
import zlib
from datetime import UTC, datetime

import numpy as np
import pytest

from sembus_core.errors import InvalidInput, NotFound
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.embedding import Vectors
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_router.engine import embeddings, fits
from sembus_router.engine.match_engine import MatchEngine, PreparedPlan
from sembus_router.history.verdicts import passage_of, scored_of
from sembus_router.matching.candidate import REFUSED, TOO_LONG, read
from sembus_router.matching.evidence import Grounds, evidence_of
from sembus_router.matching.plan import plan_for
from sembus_router.matching.reasons import verdict_of
from sembus_router.matching.scored import Scored
from sembus_router.subscriptions.state import Subscription

SPANISH = {"reembolso": "refund", "mi": "my", "tarifa": "fee", "clave": "password", "cambia": "reset"}


class Embedder:
    def __init__(self):
        self.requests, self.model, self.threshold = [], "first", 0.4
        self.has_companion, self.roles = True, set()

    async def __call__(self, _connection, texts, priority="query", *, agent=None, role="main", **_):
        self.requests.append((list(texts), priority, agent))
        self.roles.add(role)
        await asyncio.sleep(0)
        if any("poison" in text for text in texts):
            raise InvalidInput("refused")
        if role == "companion" and not self.has_companion:
            raise NotFound("no companion")
        model, known = (self.model, {}) if role == "main" else (role, SPANISH)
        unknown = SPANISH.keys() - known.keys() | {"kiswahili"}
        rows = np.zeros((len(texts), 256), np.float32)
        for row, text in zip(rows, texts, strict=True):
            words = [known.get(word, word) for word in text.split()] or [""]
            np.add.at(row, [zlib.crc32(f"{model}{word}".encode()) % 256 for word in words], 1)
        return Vectors(
            model=model,
            engine="words",
            dimension=256,
            threshold=self.threshold,
            foreign=[row for row, text in enumerate(texts) if unknown.intersection(text.split())],
            data=(rows / np.linalg.norm(rows, axis=1, keepdims=True)).tobytes(),
        )

    def texts(self):
        return [text for texts, _, _ in self.requests for text in texts]


class NothingLearned:
    async def of(self, _trained):
        return None


@pytest.fixture
def embedder(monkeypatch):
    monkeypatch.setattr(embeddings, "embed", embedder := Embedder())
    return embedder


@pytest.fixture
def engine(embedder):
    return MatchEngine(embeddings.Embeddings(None), NothingLearned(), semantic=True)


def subscription(name, **conditions):
    return Subscription("owner", SubscriptionSpec(name=name, **conditions), 1)


def desk(group="desk", *more):
    return [
        subscription(f"{group}-money", examples=["refund my fee", "wrong invoice", *more], group=group),
        subscription(f"{group}-login", examples=["reset my password", "locked account"], group=group),
    ]


async def route(engine, subscriptions, *payloads):
    """Each candidate, with its matches."""
    matcher, candidates = await score(engine, subscriptions, *payloads)
    return [(candidate, matcher.matches(candidate)) for candidate in candidates]


async def score(engine, subscriptions, *payloads):
    prepared = (
        subscriptions if isinstance(subscriptions, PreparedPlan) else PreparedPlan(plan_for(subscriptions))
    )
    envelope = {"type": "T", "producer": "writer", "id": "1", "revision": 1, "created_at": datetime.now(UTC)}
    candidates = [read(prepared.plan, StoredArtifact(payload=payload, **envelope)) for payload in payloads]
    return await engine.matcher(prepared, candidates, "bulk"), candidates


def names(routed):
    return [[decision.rule.subscription.spec.name for decision in matches] for _, matches in routed]


@pytest.mark.parametrize("wanted", [{"semantic_match": "refund"}, {"examples": ["refund"]}])
async def test_a_text_that_the_model_refuses_is_set_aside_alone(engine, wanted):
    routed = await route(engine, [subscription("s", **wanted), subscription("t")], "refund", "refund poison")
    assert [candidate.set_aside for candidate, _ in routed] == [None, REFUSED]
    assert [sorted(each) for each in names(routed)] == [["s", "t"], ["t"]]


async def test_too_many_passages_set_a_text_aside_for_a_query_but_not_for_a_group(engine):
    text = "refund my fee " * 40 + ("." * 24 + " ") * 21_000
    [(candidate, matches)] = await route(engine, [subscription("s", semantic_match="refund"), *desk()], text)
    assert candidate.set_aside == TOO_LONG and names([(candidate, matches)]) == [["desk-money"]]


async def test_lanes_that_want_the_same_text_share_one_request(engine, embedder):
    lanes = [[subscription(f"s{n}", semantic_match="refund")] for n in range(5)]
    routed = await asyncio.gather(*(route(engine, lane, "refund please") for lane in lanes))
    assert all(matches for [(_, matches)] in routed)
    assert embedder.requests == [(["refund"], "query", "owner"), (["refund please"], "bulk", "writer")]


async def test_a_correction_refits_and_embeds_only_what_it_changes(engine, embedder):
    many = {f"g{n}": [f"text {n} {row}" for row in range(600)] for n in range(96)}
    groups = {name: desk(name, *texts)[:1] for name, texts in many.items()}
    await route(engine, [member for each in groups.values() for member in each], "text")
    assert {(priority, agent) for texts, priority, agent in embedder.requests if len(texts) > 16} == {
        ("bulk", "owner")
    }
    before, embedder.requests = fits._FITS._value.get(), []
    groups["g7"] = desk("g7", *many["g7"], "a correction")[:1]
    await route(engine, [member for each in groups.values() for member in each], "refund")
    assert fits._FITS._value.get() - before == 1
    assert embedder.texts() == ["a correction", "refund"]


async def test_a_new_model_replaces_every_vector_and_the_default_threshold(engine, embedder):
    prepared = PreparedPlan(plan_for([subscription("s", semantic_match="refund"), *desk()]))
    assert sorted(*names(await route(engine, prepared, "refund my fee"))) == ["desk-money", "s"]
    embedder.model, embedder.threshold = "second", 0.8
    assert names(await route(engine, prepared, "my fee refund")) == [["desk-money"]]


async def test_a_long_text_costs_one_vector_unless_its_start_finds_nobody(engine, embedder):
    await route(engine, desk(), "warm up")
    filler, embedder.requests = (
        "one two three four five six seven eight nine ten eleven twelve a b c d. " * 9,
        [],
    )
    assert names(await route(engine, desk(), "reset my password\n" * 30 + "refund my fee\n" * 60)) == [
        ["desk-login"]
    ]
    assert len(embedder.texts()) == 1
    [(_, [decision])] = await route(engine, desk(), f"{filler}refund my fee")
    assert (decision.rule.subscription.spec.name, decision.passage.text) == ("desk-money", "refund my fee")


async def test_recorded_grounds_hold_no_text_and_read_back_as_the_evidence(engine):
    members = desk()
    [(candidate, [decision])] = await route(
        engine, members, {"title": "Hello", "body": "please refund my fee"}
    )
    evidence = verdict_of(decision, candidate.artifact, evidence=True).evidence
    assert "refund" in " ".join(evidence.words) and evidence.examples[0] == "refund my fee"
    assert (
        "refund" not in repr(decision.evidence) and verdict_of(decision, candidate.artifact).evidence is None
    )
    assert evidence_of(Grounds(*decision.evidence), candidate.artifact, members[0]) == evidence
    assert evidence_of(decision.evidence, candidate.artifact, None).examples == []


IN_TWO_LANGUAGES = [
    [subscription("s", semantic_match="refund my fee")],
    [subscription("s", semantic_match="reembolso mi tarifa")],
    [subscription("s", examples=["refund my fee"])],
    [
        subscription("s", examples=["refund my fee"], group="g"),
        subscription("t", examples=["reset my password"], group="g"),
    ],
    [
        subscription("s", description="reembolso mi tarifa", group="g"),
        subscription("t", examples=["reset my password"], group="g"),
    ],
]


@pytest.mark.parametrize("subscriptions", IN_TWO_LANGUAGES)
async def test_a_text_in_either_language_finds_a_subscription_in_either(engine, subscriptions):
    routed = await route(engine, subscriptions, "refund my fee", "reembolso mi tarifa", "soup")
    assert names(routed) == [["s"], ["s"], []]


async def test_english_never_asks_for_the_companion_and_keeps_its_scores_beside_spanish(engine, embedder):
    english = [subscription("s", semantic_match="refund my fee"), *desk()]
    [(_, alone)] = await route(engine, english, "refund the fee")
    assert embedder.roles == {"main"}
    mixed = [*english, subscription("t", semantic_match="cambia clave")]
    [(_, beside), _] = await route(engine, mixed, "refund the fee", "mi reembolso")
    assert len(alone) == 2 and [each.score for each in beside] == pytest.approx(
        [each.score for each in alone]
    )


@pytest.mark.parametrize("subscriptions", IN_TWO_LANGUAGES)
@pytest.mark.parametrize(("text", "has_companion"), [("reembolso my fee", False), ("kiswahili my fee", True)])
async def test_what_no_model_reads_is_unmatched_for_that_reason(
    engine, embedder, subscriptions, text, has_companion
):
    embedder.has_companion = has_companion
    matcher, [candidate] = await score(engine, subscriptions, text)
    assert matcher.matches(candidate) == [] and candidate.set_aside is None
    verdicts = [verdict_of(miss, candidate.artifact) for miss in matcher.near_misses(candidate)]
    assert verdicts and all(each.check == "language" and "language" in each.reason for each in verdicts)


async def test_positions_that_an_earlier_release_recorded_count_in_all_strings(engine):
    [(candidate, [decision])] = await route(engine, desk(), {"id": "A-17", "text": "refund my fee"})
    assert passage_of(scored_of(decision), candidate.artifact).text == "refund my fee"
    assert passage_of(Scored("examples", passage=(5, 11, 0, None)), candidate.artifact).text == "refund"
