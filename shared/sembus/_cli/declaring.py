"""The options that `sembus subscribe` and `sembus update` share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from sembus._cli import conditions, options
from sembus_core.errors import InvalidInput

DELIVERY = "Delivery"
_TOGETHER = "Joins and batches"


def option(panel: str, flag: str, metavar: str | None, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel=panel)


def _keywords(
    type: conditions.Types = None,
    from_agents: conditions.FromAgents = None,
    tags: conditions.Tags = None,
    where: conditions.Where = None,
    match: conditions.Match = None,
    exclude: conditions.Exclude = None,
    threshold: conditions.Threshold = None,
    field: conditions.Field = None,
    examples: conditions.Examples = None,
    counter_examples: conditions.CounterExamples = None,
    examples_field: conditions.ExamplesField = None,
    group: conditions.Group = None,
    description: Annotated[
        str | None, option("Meaning", "--description", "TEXT", "What it does, in a sentence or a page.")
    ] = None,
    on_degraded: Annotated[
        str | None,
        option(DELIVERY, "--on-degraded", "wait|deliver", "While the embedder is down. Default: wait."),
    ] = None,
    ack_wait: Annotated[
        float | None, options.duration("--ack-wait", "Repeat a delivery after this. Default: 30s.", DELIVERY)
    ] = None,
    max_attempts: Annotated[
        int | None, option(DELIVERY, "--max-attempts", "N", "Failures until a delivery is dead. Default: 5.")
    ] = None,
    backoff: Annotated[
        float | None,
        options.duration("--backoff", "Before a retry, doubled each time. Default: 0.5s.", DELIVERY),
    ] = None,
    rate_limit: Annotated[
        str | None, option(DELIVERY, "--rate-limit", "RATE", "How often one is handed out, such as 60/min.")
    ] = None,
    max_in_flight: Annotated[
        int | None, option(DELIVERY, "--max-in-flight", "N", "How many all its workers together may hold.")
    ] = None,
    self_trigger: Annotated[
        bool, option(DELIVERY, "--self-trigger", None, "Also match what its own handler publishes.")
    ] = False,
    deadline: Annotated[
        float | None, options.duration("--deadline", "Escalate what is not acknowledged by then.", DELIVERY)
    ] = None,
    escalate_to: Annotated[
        str | None, option(DELIVERY, "--escalate-to", "[AGENT/]NAME", "Where to. Default: the dead queue.")
    ] = None,
    join_by: Annotated[
        list[str] | None, option(_TOGETHER, "--join-by", "[TYPE=]PATH", "Join one of each type by this key.")
    ] = None,
    within: Annotated[
        float | None, options.duration("--within", "How long a join stays open.", _TOGETHER)
    ] = None,
    on_timeout: Annotated[
        str | None,
        option(_TOGETHER, "--on-timeout", "dead|deliver", "What becomes of it then. Default: dead."),
    ] = None,
    batch_size: Annotated[
        int | None, option(_TOGETHER, "--batch-size", "N", "Deliver so many together.")
    ] = None,
    batch_wait: Annotated[
        float | None, options.duration("--batch-wait", "Or fewer, this long after the first.", _TOGETHER)
    ] = None,
    batch_by: Annotated[
        str | None, option(_TOGETHER, "--batch-by", "PATH", "A batch for each value of this.")
    ] = None,
) -> dict[str, Any]:
    """The options that were given, as keywords of `Bus.subscribe`."""
    wanted = conditions.conditions(
        from_agents=from_agents,
        tags=tags,
        where=where,
        match=match,
        exclude=exclude,
        threshold=threshold,
        field=field,
        examples=examples,
        counter_examples=counter_examples,
        examples_field=examples_field,
        group=group,
    )
    return _given(
        **wanted,
        type=type or None,
        description=description,
        on_degraded=on_degraded,
        ack_wait=ack_wait,
        max_attempts=max_attempts,
        backoff=backoff,
        rate_limit=rate_limit,
        max_in_flight=max_in_flight,
        self_trigger=self_trigger or None,
        deadline=deadline,
        escalate_to=escalate_to,
        join=_given(by=_join_key(join_by), within=within, on_timeout=on_timeout) or None,
        batch=_given(size=batch_size, wait=batch_wait, by=batch_by) or None,
    )


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _join_key(values: list[str] | None) -> str | dict[str, str] | None:
    if not values:
        return None
    if all("=" in value for value in values):
        return {kind: path for kind, _, path in (value.partition("=") for value in values)}
    if len(values) > 1:
        raise InvalidInput("--join-by takes one PATH, or one TYPE=PATH for each type")
    return values[0]


def check_whole(keywords: dict[str, Any]) -> None:
    for name, key, flag in (("join", "by", "--join-by"), ("batch", "size", "--batch-size")):
        if keywords.get(name) and key not in keywords[name]:
            raise InvalidInput(f"a {name} needs {flag}; add it")


def declares(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these options. It gets them as `keywords`, its first parameter."""
    shared = inspect.signature(_keywords).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        command(_keywords(**{name: values.pop(name) for name in shared}), **values)

    parameters = [own[0], *shared.values(), *own[1:]]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
