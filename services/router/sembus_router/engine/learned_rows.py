"""What each group has learned from traffic: a fold over the log, on every replica."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sembus_core.log import Entry, Event, Forgotten, LogReader, Published
from sembus_core.position import Position
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.learning import TOPIC, LearningChange
from sembus_router.matching.plan import TrainedGroup
from sembus_router.subscriptions.state import Key

_READ_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Learned:
    sequence: int
    labels: Mapping[str, Key]  # the member, by the artifact's ref

    def positions(self, trained: TrainedGroup) -> dict[Key, int]:
        """Of the members that existed then: a later subscription of the same name is another."""
        return {
            each.key: position for position, each in enumerate(trained.members) if each.id < self.sequence
        }


class LearnedRows:
    """An artifact stops counting when it is replaced, forgotten or expires."""

    def __init__(self, log: LogReader, report: Callable[[str, str], None]) -> None:
        self.position = Position("the router")
        self._log = log
        self._report = report
        self._groups: dict[str, Learned] = {}

    async def follow(self) -> None:
        if not self.position.value:
            end = await self._log.end()
            async for event in self._log.events(TOPIC, until=end):
                self._apply(event)
            for group in list(self._groups):
                self._drop_stale(group)
            self.position.advance(end)
        async for page in self._log.pages(self.position.value):
            self._apply_page(page.entries)
            self.position.advance(page.position)

    async def of(self, trained: TrainedGroup) -> Learned | None:
        """As of all that this replica has read of the log."""
        if trained.group is None or len(trained.rules) < 2:
            return None
        await self.position.reach(self._log.position)
        learned = self._groups.get(trained.group)
        return learned if learned and learned.labels else None

    async def artifacts(self, refs: Sequence[str]) -> dict[str, StoredArtifact]:
        found: dict[str, StoredArtifact] = {}
        for start in range(0, len(refs), _READ_AT_ONCE):
            current = {self._log.current(ref) or 0: ref for ref in refs[start : start + _READ_AT_ONCE]}
            artifacts = await self._log.artifacts(current.keys() - {0})
            found |= {current[revision]: artifact for revision, artifact in artifacts.items()}
        return found

    def _apply_page(self, entries: Sequence[Entry]) -> None:
        if self._groups:
            gone = {entry.ref for entry in entries if isinstance(entry, Published | Forgotten)}
            for group, learned in self._groups.items():
                self._drop(group, [ref for ref in gone if ref in learned.labels])
        for entry in entries:
            if isinstance(entry, Event) and entry.topic == TOPIC:
                changed = self._apply(entry)
                if changed:
                    self._drop_stale(changed)

    def _apply(self, event: Event) -> str | None:
        """Returns the group that has learned something."""
        try:
            change = LearningChange.decode(event.body)
        except ValueError:
            self._report(f"log record {event.sequence}", "a group learned from traffic; upgrade the router")
            return None
        if not change.members:
            self._groups.pop(change.group, None)
            return None
        labels = {ref: (member.agent, member.name) for member in change.members for ref in member.refs}
        self._groups[change.group] = Learned(event.sequence, labels)
        return change.group

    def _drop_stale(self, group: str) -> None:
        learned = self._groups[group]
        current = self._log.current
        self._drop(group, [ref for ref in learned.labels if not 0 < (current(ref) or 0) < learned.sequence])

    def _drop(self, group: str, refs: Collection[str]) -> None:
        if refs:
            labels = dict(self._groups[group].labels)
            for ref in refs:
                del labels[ref]
            self._groups[group] = replace(self._groups[group], labels=labels)
