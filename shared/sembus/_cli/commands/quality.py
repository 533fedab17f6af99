"""sembus quality"""

from typing import TYPE_CHECKING, Annotated

import typer

from sembus._cli import output
from sembus._cli.running import asynchronous, connect

if TYPE_CHECKING:
    from sembus_core.protocol.quality import Quality

app = typer.Typer()

_SHARES = ("refused", "declined", "judged", "corrected")
_EXAMPLES = 3


@app.command()
@asynchronous
async def quality(
    group: Annotated[str | None, typer.Argument(help="Default: each group that this agent is in.")] = None,
    days: Annotated[int, typer.Option(min=1, help="Today in UTC, and the days before it.")] = 30,
    limit: Annotated[int, typer.Option(min=0, max=100, help="How many confusions and clusters.")] = 10,
) -> None:
    """Report how well a group has routed: each day's shares, its accuracy, and what nobody takes."""
    async with connect() as bus:
        names = [group] if group else []
        if not names:
            names = sorted({each.spec.group for each in await bus.subscriptions() if each.spec.group})
        if not names:
            output.remark(f"{bus.agent} is in no group; name one of `sembus groups`.")
        for name in names:
            report = await bus.quality(name, days=days, limit=limit)
            if output.wants_json():
                output.say("", report)
            else:
                _show(report)


def _show(report: "Quality") -> None:
    output.write(f"{report.group} routed {output.count(report.total.traffic, 'message')}.")
    if not report.days:
        return
    rows = [
        {"day": each.day, "traffic": each.traffic} | {name: f"{getattr(each, name):.1%}" for name in _SHARES}
        for each in report.days
    ]
    output.show(rows, {name: name for name in ("day", "traffic", *_SHARES)})
    accuracy = report.accuracy
    if accuracy is None:
        output.write(f"\nAccuracy: unknown. Estimate it with `sembus review {report.group} --sample`.")
    else:
        output.write(
            f"\nAccuracy: {accuracy.estimate:.3f} (95% interval {accuracy.low:.3f} to {accuracy.high:.3f}), "
            f"from a random sample of {accuracy.reviewed:,}."
        )
    if report.confusions:
        output.write("\nConfused:")
    for confusion in report.confusions:
        owner = confusion.belongs_to.name if confusion.belongs_to else "nobody"
        output.write(f"{confusion.count:,} went to {confusion.went_to.name} and belonged to {owner}")
        for example in confusion.examples:
            output.write(f"  {output.cell(example.text)}")
    if report.clusters:
        output.write(f"\nWhat fits no member well, among {output.count(report.clustered, 'message')}:")
    for cluster in report.clusters:
        about = f" about {output.cell(cluster.words)}" if cluster.words else ""
        taken = f", the rest mostly with {cluster.nearest.name}" if cluster.nearest else ""
        refused = "all refused" if cluster.refused == cluster.size else f"{cluster.refused:,} refused{taken}"
        output.write(f"{output.count(cluster.size, 'message')}{about}; {refused}")
        for example in cluster.examples[:_EXAMPLES]:
            output.write(f"  {output.cell(example.text)}")
