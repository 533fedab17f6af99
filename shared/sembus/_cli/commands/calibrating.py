"""sembus calibrate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sembus._cli import options, output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput

if TYPE_CHECKING:
    from sembus._files.labelled import Labelled
    from sembus_core.protocol.calibration import Calibration
    from sembus_core.protocol.subscriptions import SubscriptionSpec

app = typer.Typer()


@app.command()
@asynchronous
async def calibrate(
    file: Annotated[str, typer.Argument(help="CSV, TSV, JSON or JSON Lines; `-` is standard input.")],
    text: Annotated[str, typer.Option(metavar="COLUMN", help="The column with the text.")] = "text",
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column with the label.")] = "label",
    none: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The label of rows that belong to nobody.")
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(help="The group to compete in. Default: the one they are in, else the file's name."),
    ] = None,
    no_group: Annotated[bool, typer.Option("--no-group", help="Let each label decide alone.")] = False,
    types: Annotated[
        list[str] | None, typer.Option("--type", help="The artifact type to subscribe to. Can be repeated.")
    ] = None,
    folds: Annotated[int, typer.Option(min=2, max=20, help="How many parts to cross-validate in.")] = 5,
    limit: Annotated[int, typer.Option(min=0, max=1000, help="How many misroutes to show.")] = 10,
    apply: Annotated[bool, typer.Option("--apply", help="Save one subscription for each label.")] = False,
    format: options.Format = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Measure how well labelled rows would route, and with --apply save them as subscriptions.

    If all the labels are declared, it measures them as they are. --apply adds the rows to their examples.
    """
    from sembus._client import calibrating
    from sembus._files.labelled import names_for, read_labelled
    from sembus_core.protocol.calibration import LabelledRow

    if group and no_group:
        raise InvalidInput("--group and --no-group contradict each other; give one")
    found = read_labelled(
        file, text=text, label=label, nobody=none, format=format, encoding=encoding, report=output.warn
    )
    names = names_for(sorted({row.label for row in found if row.label is not None}))
    if len(names) == len(found) > 20:
        raise InvalidInput(f"every row has another value in column {label!r}; name the labels with --label")
    rows = [LabelledRow.checked(text=row.text, label=row.label and names[row.label]) for row in found]
    async with connect() as bus:
        existing = {info.name: info.spec for info in await bus.subscriptions()}
        if not no_group:
            group = group or _default_group(file, [existing[n] for n in names.values() if n in existing])
        drafts = [_draft(words, name, existing.get(name), group, types) for words, name in names.items()]
        result = await calibrating.calibrate(bus._session, rows, drafts, folds, limit)
        _warn_of_limits(result)
        if apply:
            await calibrating.save(bus._session, rows, drafts, result)
    _show(result, found, names, group, apply)


def _default_group(file: str, existing: list["SubscriptionSpec"]) -> str:
    from sembus._files.labelled import names_for

    groups = sorted({spec.group for spec in existing if spec.group})
    if len(groups) > 1:
        raise InvalidInput(f"the labels are in the groups {', '.join(groups)}; choose one with --group")
    stem = "calibrated" if file == "-" else Path(file).stem
    return groups[0] if groups else names_for([stem])[stem]


def _draft(
    label: str, name: str, existing: "SubscriptionSpec | None", group: str | None, types: list[str] | None
) -> "SubscriptionSpec":
    """The subscription for a label, checked. A new one has the label's words as its query."""
    from sembus._files.labelled import query_for
    from sembus_core.protocol.subscriptions import SubscriptionSpec

    fields = existing.model_dump() if existing else {"name": name, "semantic_match": query_for(label)}
    fields |= {"group": group, "type": types or fields.get("type")}
    if not fields.get("examples"):
        fields.pop("examples", None)  # the rows will be its examples
    return SubscriptionSpec.checked(**fields)


def _warn_of_limits(result: "Calibration") -> None:
    single = [figures.label for figures in result.labels if figures.rows == 1]
    if single and not result.live:
        output.warn(f"a label with one row is tested without it; add rows for: {output.cell(single)}")


def _show(
    result: "Calibration", rows: list["Labelled"], names: dict[str, str], group: str | None, applied: bool
) -> None:
    misroutes: list[dict[str, Any]] = [
        {
            "line": rows[misroute.row].line,
            "text": rows[misroute.row].text,
            "label": names.get(rows[misroute.row].label or ""),
            **misroute.model_dump(exclude={"row"}),
        }
        for misroute in result.misroutes
    ]
    if output.wants_json():
        report = result.model_dump(exclude={"labels": {"__all__": {"counter_examples"}}})
        output.say("", report | {"misroutes": misroutes, "group": group, "applied": applied})
        return
    output.show(result.labels, {name: name for name in ("label", "rows", "precision", "recall", "threshold")})
    if misroutes:
        output.write("\nWorst misroutes:")
        output.show(
            misroutes,
            {
                "line": "line",
                "label": lambda row: row["label"] or "(nobody)",
                "routed to": lambda row: row["routed_to"] or "(nobody)",
                "score": "score",
                "text": "text",
            },
        )
    method = "routed as declared" if result.live else f"cross-validated in {result.folds} folds"
    output.write(
        f"\n{output.count(result.rows, 'row')}, {method}: accuracy {result.accuracy:.3f}, "
        f"precision {output.cell(result.precision) or 'none'}, recall {result.recall:.3f}"
    )
    if result.live:
        output.write(
            f"With the rows added as examples, cross-validated in {result.folds} folds: "
            f"accuracy {result.accuracy_with_rows:.3f}"
        )
    what = output.count(len(result.labels), "subscription") + (f" in group {group}" if group else "")
    output.say(f"Saved {what}." if applied else f"Nothing is saved yet; --apply saves {what}.")
