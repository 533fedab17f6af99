"""Schedules as a table."""

from sembus._cli import output
from sembus_core.protocol.coordination import ScheduleInfo
from sembus_core.protocol.durations import spelt


def show_schedules(found: list[ScheduleInfo], all_agents: bool) -> None:
    columns: output.Columns[ScheduleInfo] = {
        **({"agent": "agent"} if all_agents else {}),
        "schedule": "name",
        "type": "spec.artifact.type",
        "when": _when,
        "last tick (UTC)": "last_tick",
        "next tick (UTC)": "next_tick",
    }
    output.show(found, columns, empty="There are no schedules; add one with `sembus schedule`.")


def _when(info: ScheduleInfo) -> str:
    spec = info.spec
    return f"every {spelt(spec.every)}" if spec.every else f"{spec.cron} in {spec.timezone}"
