"""Teaching a group what its judge said. Each teaching has the group fitted again, so they go in lots."""

import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from sembus_core.errors import NotFound
from sembus_core.limits import MAX_EXAMPLES
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_router.groups.picks import Pick
from sembus_router.subscriptions.state import Subscription, SubscriptionState

_GROWTH = 0.02  # of the group's examples, which is worth a new fit
_LONGEST_WAIT_SECONDS = 30
_MOST_TAUGHT = MAX_EXAMPLES // 2  # to one member; the rest is room for people's corrections

Teach = Callable[[Subscription, StoredArtifact, bool, bool], Awaitable[object]]  # belongs, and by a model


class _Lesson(NamedTuple):
    member: int
    artifact: StoredArtifact
    belongs: bool


class Lessons:
    """Those that are not yet taught. A crash loses them, but no message."""

    def __init__(self, state: SubscriptionState, teach: Teach) -> None:
        self._state = state
        self._teach = teach
        self._lessons: list[_Lesson] = []
        self._since = 0.0

    def __bool__(self) -> bool:
        return bool(self._lessons)

    def add(self, judged: Iterable[Pick]) -> None:
        if not self._lessons:
            self._since = time.monotonic()
        for pick in judged:
            chosen = [match.subscription for match in pick.matches if match.decision]
            overruled = [each.rule.subscription for each in pick.likeliest if each.matched]
            self._lessons += [
                _Lesson(each.id, pick.entry.artifact, bool(chosen)) for each in chosen or overruled
            ]

    async def teach_if_due(self) -> None:
        if not self._lessons:
            return
        is_late = time.monotonic() - self._since > _LONGEST_WAIT_SECONDS
        if is_late or len(self._lessons) >= int(_GROWTH * self._examples_in_group()):
            lessons = self._lessons
            self._lessons = []
            for lesson in lessons:
                await self._give(lesson)

    def _examples_in_group(self) -> int:
        member = self._state.by_id.get(self._lessons[0].member)
        group = self._state.groups.get(member.spec.group or "") if member else None
        members = [self._state.members[key] for key in group.members] if group else []
        return sum(len(each.spec.examples) + len(each.teachings) for each in members)

    async def _give(self, lesson: _Lesson) -> None:
        member = self._state.by_id.get(lesson.member)
        if member and len(member.teachings) < _MOST_TAUGHT:
            with suppress(NotFound):  # the artifact was forgotten meanwhile
                await self._teach(member, lesson.artifact, lesson.belongs, True)
