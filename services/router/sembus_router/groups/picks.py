"""What a group decides for one artifact, and the deliveries and rows that follow from that."""

from collections.abc import Sequence
from dataclasses import dataclass

from sembus_core.log import Published
from sembus_core.log.threads import ThreadId
from sembus_core.protocol.groups import GroupSettings
from sembus_router.delivery.delivering import Match
from sembus_router.history.rows import Missed, Picked, Row, Why
from sembus_router.history.verdicts import missed_of
from sembus_router.matching.candidate import Candidate
from sembus_router.matching.matcher import Decision
from sembus_router.sharing.checkpoint import Deferred
from sembus_router.threads.holders import Holding, Standing


@dataclass(slots=True, eq=False)
class Pick:
    entry: Published
    candidate: Candidate
    settings: GroupSettings
    likeliest: list[Decision]  # the match by score, if there is one, and the near misses
    matches: list[Match]  # who gets it
    why: Why = "scored"
    thread: ThreadId | None = None  # that it is a message of
    standing: Standing | None = None  # of that thread
    deferred: Deferred | None = None

    @property
    def revision(self) -> int:
        return self.entry.brief.revision

    @property
    def winners(self) -> tuple[int, ...]:
        return tuple(match.subscription.id for match in self.matches)

    @property
    def holding_before(self) -> Holding:
        return self.standing.holding if self.standing else Holding()

    @property
    def holding(self) -> Holding:
        """Who has its thread afterwards. Of several requests, a follow-up is most often about the last."""
        before = self.holding_before
        return before.passed_to(self.matches[-1].subscription.id) if self.matches else before

    def give(self, decisions: Sequence[Decision], why: Why) -> None:
        self.matches = [Match(self.entry, each.rule.subscription, each) for each in decisions]
        self.why = why

    def rows(self, unit: int) -> list[Row]:
        """What is recorded beside its deliveries."""
        if self.why == "waits":
            return [Picked(self.revision, unit, "waits")]
        winners = self.winners
        missed = (each for each in self.likeliest if each.rule.subscription.id not in winners)
        rows: list[Row] = [missed_of(each, self.entry.artifact) for each in missed if not self._hides(each)]
        if not rows and not self.matches:
            rows.append(Missed(self.revision))
        if self.thread or self.why != "scored":
            rows.append(Picked(self.revision, unit, self.why, *self.holding))
        return rows

    def _hides(self, decision: Decision) -> bool:
        """A near miss's reason speaks of scores, which is untrue where something else decided."""
        return self.why != "scored" and (decision.matched or decision.rival is not None)
