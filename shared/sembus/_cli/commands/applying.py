"""sembus apply"""

from typing import Annotated

import typer

from sembus._cli import options, output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import Unavailable

app = typer.Typer()


@app.command()
def apply(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Declarations as YAML; - is stdin.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the difference, and change nothing.")
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="End the subscriptions and schedules that the file does not name.")
    ] = False,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Declare the subscriptions, groups and schedules of a YAML file, as `subscriptions --yaml` writes it.

    The whole file is checked before anything changes. What it does not name stays, unless you give --prune.
    An operator may give each subscription its `agent`.
    """
    from sembus._cli import applying
    from sembus._files.declarations import read_declarations

    declared = read_declarations(file, encoding=encoding)
    changes: list[str] = []
    ended: list[str] = []

    @asynchronous
    async def on_the_bus() -> None:
        async with connect() as bus:
            if dry_run:
                changes.extend(await applying.differences(bus, declared, prune))
                for line in changes or ["Nothing would change."]:
                    output.say(line)
            else:
                ended.extend(await applying.apply(bus, declared, prune))
                for each in ended:
                    output.say(f"Ended the {each}.")

    try:
        on_the_bus()
    except Unavailable as error:
        if not dry_run:
            raise
        output.warn(f"the file was compared with no bus: {error}")
    counts = {
        "teaching": sum(map(len, declared.taught.values()))
        + sum(len(each.taught) for each in declared.others),
        "group": len(declared.groups),
        "admission": len(declared.admissions),
        "schedule": len(declared.schedules),
        "retention rule": len(declared.retention),
    }
    *most, last = [
        output.count(len(declared.subscriptions) + len(declared.others), "subscription"),
        *(output.count(number, noun) for noun, number in counts.items() if number),
    ]
    what = f"{', '.join(most)} and {last}" if most else last
    record = {
        **vars(declared),
        "applied": not dry_run,
        **({"changes": changes} if dry_run else {"ended": ended}),
    }
    output.say(f"The file is valid, and holds {what}." if dry_run else f"Applied {what}.", record)
