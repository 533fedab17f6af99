"""Commands that bound what the bus keeps."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sembus._cli import options, output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from sembus_core.protocol.retention import ForgetReport, RetentionRule

app = typer.Typer()

_NAMED_PRODUCERS = 5


@app.command()
@asynchronous
async def retain(
    type: Annotated[str, typer.Argument(metavar="TYPE", help="The artifacts' type.")],
    max_age: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Such as 30d; none lifts it.")
    ] = None,
    revisions: Annotated[
        str | None, typer.Option(metavar="N", help="Of each artifact; none lifts it.")
    ] = None,
    searchable: Annotated[
        bool | None, typer.Option("--searchable/--no-searchable", help="Whether search indexes it.")
    ] = None,
) -> None:
    """Let a type's artifacts, also those stored already, expire or stay out of search. For operators."""
    given = {"max_age": max_age, "revisions": revisions}
    bounds: dict[str, Any] = {
        name: None if text.lower() == "none" else text for name, text in given.items() if text is not None
    }
    if searchable is not None:
        bounds["searchable"] = searchable
    if not bounds:
        raise InvalidInput(
            "give --max-age, --revisions or --no-searchable; `sembus retention` lists the rules"
        )
    kept = bounds.get("revisions")
    if kept is not None:
        if not (kept.isascii() and kept.isdigit() and len(kept) < 10):
            raise InvalidInput("--revisions takes a whole number from 1, or none")
        bounds["revisions"] = int(kept)
    async with connect() as bus:
        rule = await bus.retain(type, **bounds)
    limits = [f"for {_age(rule)}" if rule.max_age else "for ever"]
    limits += [f"with the last {output.count(rule.revisions, 'revision')}"] if rule.revisions else []
    limits += [] if rule.searchable else ["and is not searchable"]
    output.say(f"{type} is kept {', '.join(limits)}.", rule)


@app.command()
@asynchronous
async def retention() -> None:
    """List the retention rules."""
    async with connect() as bus:
        rules = await bus.retention()
    columns: output.Columns[RetentionRule] = {
        "type": "type",
        "max age": _age,
        "revisions": "revisions",
        "searchable": "searchable",
    }
    output.show(rules, columns, "There is no rule, so nothing expires.")


async def forget_caused(ids: list[str], thread: str | None, producer: str | None) -> None:
    """`sembus forget --thread` and `--caused`: forget, and print the receipt."""
    async with connect() as bus:
        for id in [*ids] if ids else [None]:
            receipt = await bus.forget(id, producer=producer, caused=True, thread=thread)
            assert receipt is not None
            if not (receipt.forgotten or receipt.kept):
                what = f"thread {thread!r}" if id is None else f"artifact {id[:80]!r}"
                raise NotFound(f"{producer or bus.agent} has no {what}; name its agent with --producer")
            lines = [f"Forgot {output.count(len(receipt.forgotten), 'artifact')}:"]
            lines += [f"  {name.producer}/{name.id}" for name in receipt.forgotten]
            if receipt.kept:
                lines.append("Kept, because only an operator forgets other agents' artifacts:")
                lines += [f"  {name.producer}/{name.id}" for name in receipt.kept]
            output.say("\n".join(lines), receipt)


async def forget_matching(
    types: list[str] | None, where: list[str] | None, producer: str | None, yes: bool, caused: bool = False
) -> None:
    """`sembus forget --type --where`: count, ask, and forget just those that were counted."""
    from sembus_core.protocol.retention import FORGET_MANY, ForgetRequest

    request = ForgetRequest.checked(
        type=types or None, where=options.parse_where(where), producer=producer, caused=caused
    )
    async with connect() as bus:
        counted = await bus._session.call(FORGET_MANY, request)
    if not counted.count:
        output.say("No artifact passes, so nothing is forgotten.", counted)
        return
    output.remark(f"This forgets {_described(counted)}, for good.")
    if not yes and not _agrees():
        raise InvalidInput("nothing is forgotten; answer y, or add --yes")
    async with connect() as bus:
        report = await bus._session.call(
            FORGET_MANY, request.model_copy(update={"confirm": counted.position})
        )
    output.say(f"Forgot {_described(report)}.", report)


def _agrees() -> bool:
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _described(report: "ForgetReport") -> str:
    largest = sorted(report.producers.items(), key=lambda item: -item[1])
    shares = [f"{count:,} of {name}" for name, count in largest[:_NAMED_PRODUCERS]]
    shares += ["and more"] if len(largest) > _NAMED_PRODUCERS else []
    return output.count(report.count, "artifact") + (f" ({', '.join(shares)})" if shares else "")


def _age(rule: "RetentionRule") -> str | None:
    from sembus_core.protocol.durations import spelt

    return spelt(rule.max_age) if rule.max_age else None
