"""sembus review"""

import sys
from typing import Annotated

import typer

from sembus._cli import output
from sembus._cli.running import asynchronous, connect

app = typer.Typer()


@app.command()
@asynchronous
async def review(
    limit: Annotated[int, typer.Option(min=1, help="How many messages to ask about.")] = 20,
) -> None:
    """Teach by going through unmatched messages and the closest calls, one key for each.

    A digit names the subscription that it belongs to, `n` says none of them, `s` skips, and `q` ends.
    """
    from sembus._client.reviewing import cases

    taught = 0
    async with connect() as bus:
        async for case in cases(bus, limit):
            output.write(f"\n{output.cell(case.text)}")
            for key, choice in enumerate(case.choices, 1):
                taken = "  (gets it now)" if choice.matched else ""
                output.write(f"  {key}  {choice.subscription}  {output.cell(choice.score)}{taken}")
            output.write("  n  none of these   s  skip   q  quit")
            answer = _key([*map(str, range(1, len(case.choices) + 1)), "n", "s", "q"])
            if answer == "q":
                break
            if answer != "s":
                await case.answer(None if answer == "n" else case.choices[int(answer) - 1].subscription)
                taught += 1
    output.say(f"Learnt from {output.count(taught, 'answer')}.", {"answers": taught})


def _key(allowed: list[str]) -> str:
    while True:
        key = (typer.getchar() if sys.stdin.isatty() else sys.stdin.read(1)).lower() or "q"
        if key in allowed:
            return key
