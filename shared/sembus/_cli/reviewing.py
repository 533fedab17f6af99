"""The dialogue of `sembus review`: one message at a time, and one key for each."""

import sys
from collections.abc import AsyncIterator

import typer

from sembus import Bus
from sembus._cli import output
from sembus._client.reviewing import Case
from sembus_core.errors import Conflict, Forbidden, InvalidInput, NotFound
from sembus_core.protocol.reviews import Holder

_REASONS = {
    "unmatched": "Unmatched",
    "fallback": "No member took it",
    "doubtful": "Doubtful",
    "unrouted": "Older than the subscriptions",
    "sample": "From the random sample",
}


async def go_through(bus: Bus, cases: AsyncIterator[Case]) -> int:
    """Returns how many answers stand."""
    answered: list[Case] = []
    async for case in cases:
        open = [case]  # an answer that is taken back is asked for again, before this case
        while open:
            _show(open[-1], can_undo=bool(answered))
            digits = [str(number) for number in range(1, len(open[-1].choices) + 1)]
            key = _key([*digits, "o", "n", "s", "q", *(["u"] if answered else [])])
            if key == "q":
                return len(answered)
            if key == "u":
                await bus.undo_review(answered[-1].asked)
                open.append(answered.pop())
            elif key == "s":
                open.pop()
            else:
                await _answer(key, open, answered)
    return len(answered)


async def _answer(key: str, open: list[Case], answered: list[Case]) -> None:
    case = open[-1]
    owner = None
    if key == "o":
        output.write("  Its member's name:")
        owner = sys.stdin.readline().strip()
    elif key != "n":
        choice = case.choices[int(key) - 1]
        owner = f"{choice.agent}/{choice.subscription}"
    try:
        await case.answer(owner)
    except Conflict as error:
        output.warn(str(error))
        open.pop()
    except (Forbidden, InvalidInput, NotFound) as error:
        output.warn(str(error))
    else:
        answered.append(open.pop())


def holders_in_words(holders: list[Holder]) -> str:
    named = [f"{each.name} ({each.state})" for each in holders]
    return f"it is with {' and '.join(named)}" if named else "nobody has it"


def _show(case: Case, can_undo: bool) -> None:
    output.write(f"\n{output.cell(case.text)}")
    output.write(f"  {_REASONS[case.asked.reason]}; {holders_in_words(case.asked.holders)}.")
    for key, choice in enumerate(case.choices, 1):
        taken = "  (would get it today)" if choice.matched else ""
        output.write(f"  {key}  {choice.subscription}  {output.cell(choice.score)}{taken}")
    output.write(f"  o  another   n  nobody   s  skip   {'u  undo   ' if can_undo else ''}q  quit")


def _key(allowed: list[str]) -> str:
    while True:
        key = (typer.getchar() if sys.stdin.isatty() else sys.stdin.read(1)).lower() or "q"
        if key in allowed:
            return key
