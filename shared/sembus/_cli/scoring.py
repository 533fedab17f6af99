"""The figures of `sembus eval`, from who should get each row and who would. No I/O."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sembus._files.labelled import names_for
from sembus._files.records import listed, loose
from sembus_core.errors import InvalidInput
from sembus_core.protocol.base import unknown
from sembus_core.protocol.evaluation import Evaluated

_EXAMPLES = 3  # of each confusion


@dataclass(frozen=True, slots=True)
class Result:
    line: int
    text: str
    due: frozenset[str]  # empty for nobody
    got: frozenset[str]
    confidence: float


@dataclass(frozen=True)
class MemberFigures:
    member: str
    rows: int
    precision: float | None  # None where it got nothing
    recall: float | None  # None where no row is its own


@dataclass(frozen=True)
class Example:
    line: int
    text: str


@dataclass(frozen=True)
class Confusion:
    label: str | None  # None for nobody
    routed_to: str | None
    count: int
    examples: list[Example]  # the most confident mistakes first


@dataclass(frozen=True)
class Figures:
    rows: int
    accuracy: float  # the share of rows that went to their label and to no other
    refused: int
    wrongly_refused: int
    members: list[MemberFigures]
    confusions: list[Confusion]  # the most frequent first


class Labels:
    """Which member each label of a file means."""

    def __init__(self, group: Evaluated, nobody: str | None) -> None:
        self._members = group.members
        self._meanings: dict[str, str | None] = {loose(name): name for name in group.members}
        fallback = group.fallback or ""
        for label in (fallback, fallback.rpartition("/")[2]):
            if label:
                self._meanings.setdefault(loose(label), None)
        if nobody is not None:
            self._meanings[loose(nobody)] = None
        self._meanings |= {name: name for name in group.members if name != nobody}

    def members(self, labels: Sequence[str]) -> frozenset[str]:
        """Raises InvalidInput for a label that means no member."""
        return frozenset(filter(None, map(self._member, labels)))

    def _member(self, label: str) -> str | None:
        if label not in self._meanings:
            self._meanings[label] = self._find(label)
        return self._meanings[label]

    def _find(self, label: str) -> str | None:
        if loose(label) in self._meanings:
            return self._meanings[loose(label)]
        if not label:
            raise InvalidInput("it has no label; give it one, or give such rows to nobody with --none ''")
        for spelling in (names_for([label])[label], label.rpartition("/")[2]):
            if loose(spelling) in self._meanings:
                return self._meanings[loose(spelling)]
        shared = [name for name in self._members if loose(name.rpartition("/")[2]) == loose(label)]
        if shared:
            raise InvalidInput(f"several members are called {label!r}; write one of {listed(shared)}")
        error = unknown("member", label, self._members)
        raise InvalidInput(f"{str(error)[:300]} (--none LABEL names the rows that belong to nobody)")


def figures_of(results: Sequence[Result], members: Sequence[str], limit: int) -> Figures:
    due = Counter(name for each in results for name in each.due)
    got = Counter(name for each in results for name in each.got)
    right = Counter(name for each in results for name in each.due & each.got)
    return Figures(
        rows=len(results),
        accuracy=sum(each.due == each.got for each in results) / len(results),
        refused=sum(not each.got for each in results),
        wrongly_refused=sum(bool(each.due) and not each.got for each in results),
        members=[
            MemberFigures(name, due[name], _share(right[name], got[name]), _share(right[name], due[name]))
            for name in sorted(members)
        ],
        confusions=_confusions(results)[:limit],
    )


def _confusions(results: Sequence[Result]) -> list[Confusion]:
    mistakes: dict[tuple[frozenset[str], frozenset[str]], list[Result]] = {}
    for each in sorted(results, key=lambda each: -each.confidence):
        if each.due != each.got:
            mistakes.setdefault((each.due, each.got), []).append(each)
    confusions = [
        Confusion(_named(due), _named(got), len(own), [Example(e.line, e.text) for e in own[:_EXAMPLES]])
        for (due, got), own in mistakes.items()
    ]
    return sorted(confusions, key=lambda each: -each.count)


def _named(members: frozenset[str]) -> str | None:
    return " + ".join(sorted(members)) or None


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
