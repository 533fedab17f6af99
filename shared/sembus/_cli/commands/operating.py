"""sembus up, sembus serve, sembus status"""

import os
import signal
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sembus._cli import output
from sembus._cli.running import asynchronous, connect
from sembus_core.errors import InvalidInput, SembusError, Unavailable

app = typer.Typer()

_NOT_SYNCING = (
    "the NATS server does not sync each write to a disk, so a power loss can lose acknowledged publishes; "
    "set `sync_interval: always` in its jetstream block, or run `sembus up` without --sync"
)


class Embedder(StrEnum):
    AUTO = "auto"
    NONE = "none"


Data = Annotated[Path | None, typer.Option(help="The data folder. Default: SEMBUS_DATA_DIR, or .sembus.")]
EmbedderChoice = Annotated[Embedder | None, typer.Option(help="With `none`, nothing is matched by meaning.")]
Model = Annotated[str | None, typer.Option(help="A sentence-transformers model: a name or a folder.")]
Engine = Annotated[str | None, typer.Option(help="What runs it: auto, ctranslate2 or sentence-transformers.")]


@app.command()
def up(
    data: Data = None,
    port: Annotated[int, typer.Option(help="The NATS server's port.")] = 4222,
    http_port: Annotated[
        int | None,
        typer.Option(help="The gateway's port; the other services take the next four. Default: 8470."),
    ] = None,
    embedder: EmbedderChoice = None,
    model: Model = None,
    engine: Engine = None,
    routers: Annotated[
        int,
        typer.Option(min=1, max=64, help="How many routers share the work. Each takes a port."),
    ] = 1,
    sync: Annotated[
        str,
        typer.Option(
            envvar="SEMBUS_SYNC",
            help="When to sync the disk. With a time such as 1s, a power loss can lose that much.",
        ),
    ] = "always",
    host: Annotated[
        str, typer.Option(help="Where NATS listens. Beyond loopback only after `sembus auth`.")
    ] = "127.0.0.1",
    tls_cert: Annotated[Path | None, typer.Option(help="The NATS server's certificate.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its private key.")] = None,
    tls_ca: Annotated[Path | None, typer.Option(help="Its issuer's, unless it is self-signed.")] = None,
) -> None:
    """Run a NATS server and every service on this machine, until Ctrl-C."""
    from sembus._local.access import access_for
    from sembus._local.bus import Plan, running, supervise
    from sembus._local.services import without_connection
    from sembus_core.settings import Settings

    _export(embedder=embedder, model=model, engine=engine)
    settings = Settings.load(data_dir=data, http_port=http_port)
    plan = Plan(
        settings.data_dir,
        port,
        settings.http_port,
        without_connection(os.environ),
        access_for(settings, host, tls_cert, tls_key, tls_ca),
        routers,
        _sync_seconds(sync),
    )
    if plan.access.exposed and not tls_cert:
        output.warn("passwords and messages will cross the network unencrypted; add --tls-cert and --tls-key")
    _interrupt_once(signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    with suppress(KeyboardInterrupt), running(plan, output.remark) as bus:
        notes = ", passwords required" * plan.access.secured + ", no embedder" * (not bus.embedder)
        output.say(
            f"ready on {bus.url} (dashboard {bus.http_url}, data in {plan.folder}{notes})",
            {
                "ready": True,
                "url": bus.url,
                "http_url": bus.http_url,
                "pids": {process.name: process.pid for process in bus.processes},
            },
        )
        supervise(bus, output.remark)


@app.command()
def serve(
    name: Annotated[str, typer.Argument(help="router, embedder, retrieval, consensus or gateway.")],
    data: Data = None,
    http_host: Annotated[str | None, typer.Option(help="Where its HTTP listens. Default: loopback.")] = None,
    http_port: Annotated[int | None, typer.Option(help="Its own port. Default: as under `up`.")] = None,
    embedder: EmbedderChoice = None,
    model: Model = None,
    engine: Engine = None,
) -> None:
    """Run one service against the NATS server at `--url`."""
    from sembus._local.services import ONE_THREAD, require_packages, service_command
    from sembus_core.protocol.base import unknown
    from sembus_core.protocol.names import SERVICES

    if name not in SERVICES:
        raise unknown("service", name, SERVICES)
    require_packages([name])
    _export(
        data_dir=data,
        http_host=http_host,
        service_port=http_port,
        embedder=embedder,
        model=model,
        engine=engine,
    )
    # The service takes this process's place, so a container's signals reach it directly.
    command = service_command(name)
    os.execve(command[0], command, {**ONE_THREAD, **os.environ})


@app.command()
@asynchronous
async def status() -> None:
    """Show whether each replica is ready, its lag, and who routes what. Exits 0 only when all are ready."""
    from sembus_core.protocol.base import Empty
    from sembus_core.status_client import SYNCING, statuses

    async with connect() as bus:
        connection = bus._session.connection
        found = await statuses(connection, every_replica=True)
        with suppress(SembusError):  # a full store, or an account's limits, can prevent the check
            if any(status.ready and status.service == SYNCING.service for status in found):
                syncing = await connection.call(SYNCING, Empty())
                if not syncing.each_write:
                    output.warn(_NOT_SYNCING)
    replica = {"replica": lambda status: getattr(status, "replica", None)}
    output.show(
        found,
        {name: name for name in ("service", "ready", "lag", "version")} | replica | {"reason": "reason"},
    )
    shares = next((status.shares for status in found if status.shares), [])
    used = [share for share in shares if share.subscriptions or share.lag]
    if used and not output.wants_json():
        output.write("")
        output.show(used, {name: name for name in ("share", "router", "subscriptions", "lag")})
    for status in found:
        for record in status.unreadable:
            output.warn(f"the {status.service} cannot read {record}")
    for waiting in (status for status in found if not status.ready):
        raise Unavailable(f"{waiting.service} is not ready: {waiting.reason}")


def _sync_seconds(sync: str) -> float | None:
    from sembus_core.protocol.durations import seconds

    if sync == "always":
        return None
    with suppress(InvalidInput):
        if 0.001 <= seconds(sync) <= 86400:
            return seconds(sync)
    raise InvalidInput(f"--sync is `always`, or a time up to a day such as 1s, not {sync!r}")


def _export(**settings: object) -> None:
    os.environ.update(
        {f"SEMBUS_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    )


def _interrupt_once(*signals: signal.Signals) -> None:
    """The first of these signals starts the shutdown, which is bounded; later ones must not cut it short."""

    def interrupt(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in signals:
        # Under nohup a hang-up is ignored, and stays so.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
