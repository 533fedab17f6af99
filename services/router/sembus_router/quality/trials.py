"""Routing artifacts through a plan as the live router would, without delivering them."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from sembus_core.protocol.artifacts import Artifact, StoredArtifact, check_payload
from sembus_router.engine.match_engine import MatchEngine, PreparedPlan
from sembus_router.matching.candidate import Candidate, read, read_bare
from sembus_router.matching.matcher import Decision, Matcher
from sembus_router.threads.staying import converse


class Message(NamedTuple):
    artifact: StoredArtifact
    reply: StoredArtifact | None = None  # what it was answered, in a conversation


class Tried(NamedTuple):
    """What a plan makes of one message."""

    taken: list[Decision]
    candidate: Candidate
    matcher: Matcher


def as_stored(draft: Artifact, agent: str) -> StoredArtifact:
    check_payload(draft.payload)
    defaults = {"producer": agent, "id": "draft", "revision": 0, "created_at": datetime.now(UTC)}
    return StoredArtifact(**defaults | {name: value for name, value in draft if value is not None})


def bare_text(text: str, agent: str) -> StoredArtifact:
    return as_stored(Artifact(type="Text", payload={"text": text}), agent)


async def try_out(
    engine: MatchEngine,
    prepared: PreparedPlan,
    messages: Sequence[Message],
    *,
    bare: bool = False,
    winners: int = 1,
) -> list[Tried]:
    """Route one batch of messages.

    Args:
        engine: The router's.
        prepared: The plan. For messages of threads it must be one group's.
        messages: Those of one thread are a whole conversation, in its order.
        bare: They have no envelope, and pass every cheap check.
        winners: The group's setting.

    Raises:
        Unavailable: The embedder is away.
    """
    plan = prepared.plan
    reader = read_bare if bare else read

    def read_all() -> list[tuple[Candidate, Candidate | None]]:
        return [
            (reader(plan, each.artifact), read_bare(plan, each.reply) if each.reply else None)
            for each in messages
        ]

    turns = await asyncio.to_thread(read_all)
    matcher = await engine.matcher(prepared, [each for turn in turns for each in turn if each], "bulk")
    tried = await asyncio.to_thread(_decide, matcher, turns)
    if winners == 1:
        return tried
    requests = await engine.requests(matcher, [each.candidate for each in tried], winners)
    return [each._replace(taken=own or each.taken) for each, own in zip(tried, requests, strict=True)]


def _decide(matcher: Matcher, turns: list[tuple[Candidate, Candidate | None]]) -> list[Tried]:
    taken: dict[Candidate, list[Decision]] = {}
    threads: dict[str, list[tuple[Candidate, Candidate | None]]] = {}
    for message, answer in turns:
        if message.artifact.thread:
            threads.setdefault(message.artifact.thread, []).append((message, answer))
        else:
            taken[message] = matcher.matches(message)
    for thread in threads.values():
        for (message, _), turn in zip(thread, converse(matcher, thread), strict=True):
            taken[message] = [turn.decision] if turn.decision else []
    return [Tried(taken[message], message, matcher) for message, _ in turns]
