"""Opening a connection that then reconnects without limit."""

import re
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

import nats.errors
from nats.aio.client import Client

from sembus_core.errors import Forbidden, InvalidInput, SembusError, Unavailable
from sembus_core.nats.versions import OLDEST_SERVER, is_at_least
from sembus_core.protocol.names import inbox_prefix
from sembus_core.settings import Settings

_PING_SECONDS = 5
_CLUSTER_PING_SECONDS = 2  # a silent server is left sooner where there are others
_UNSENT_BYTES = 32 * 1024 * 1024
# A status, as at the end of a pull, comes first and has no colon.
_PLAIN_HEADERS = re.compile(rb"(?:[ -9;-~]*\r\n)?((?:[!-9;-~]+: [!-~]*\r\n)*)\r\n")


class _Client(Client):
    """These are the only private parts of nats-py in use, and the reason for the cap on its version."""

    def _connect_command(self) -> bytes:
        # nats-py has just upgraded to TLS without telling the stream, which would warn at each close.
        writer = getattr(self._transport, "_io_writer", None)
        if writer and writer.get_extra_info("sslcontext"):
            writer.transport.get_protocol().connection_made(writer.transport)
        return super()._connect_command()

    @staticmethod
    def _parse_header_lines(raw: bytes) -> dict[str, str]:
        # The stock parser looks at each character in Python, which is a tenth of reading a message.
        plain = _PLAIN_HEADERS.fullmatch(raw)
        if not plain:
            return Client._parse_header_lines(raw)
        return dict([line.split(": ") for line in plain[1].decode().splitlines()])

    def _build_message(self, sid: int, subject: bytes, reply: bytes, *rest: Any) -> Any:
        # The server passes on subjects that are not UTF-8, and at one the stock client stops reading for
        # good. It decodes them before any public hook runs.
        if not (subject.isascii() and reply.isascii()):
            subject, reply = (each.decode(errors="replace").encode() for each in (subject, reply))
        return super()._build_message(sid, subject, reply, *rest)


def without_secrets(url: str) -> str:
    return re.sub(r"(^|,|//)[^,/]*@", r"\1", url)


def server_version(client: Client) -> str:
    version = client.connected_server_version
    return f"{version.major}.{version.minor}.{version.patch}"


async def open_connection(
    settings: Settings,
    name: str,
    on_error: Callable[[Exception], None],
    on_reconnect: Callable[[], Awaitable[None]],
    on_close: Callable[[], Awaitable[None]],
) -> Client:
    """Connect now or raise, so that a wrong address is an error and not a hang."""
    first_errors: list[Exception] = []
    report: Callable[[Exception], None] = first_errors.append

    async def error_cb(error: Exception) -> None:
        if not client.is_closed:  # a TLS server may still be sending when the client leaves
            report(error)

    client = _Client()
    where = without_secrets(settings.url)
    servers = [url.strip() if "://" in url else f"nats://{url.strip()}" for url in settings.url.split(",")]
    try:
        await client.connect(
            servers if len(servers) > 1 else servers[0],
            name=name,
            inbox_prefix=inbox_prefix(settings.agent),
            error_cb=error_cb,
            reconnected_cb=on_reconnect,
            closed_cb=on_close,
            connect_timeout=4,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            ping_interval=_CLUSTER_PING_SECONDS if len(servers) > 1 else _PING_SECONDS,
            max_outstanding_pings=4,
            pending_size=_UNSENT_BYTES,
            **_security(settings),
        )
    except (nats.errors.Error, OSError, ValueError) as error:
        raise _failure_to_connect(where, [error, *first_errors]) from None
    version = server_version(client)
    if not is_at_least(version, OLDEST_SERVER):
        await client.close()
        raise Unavailable(
            f"the NATS server at {where} is {version}, and sembus needs {OLDEST_SERVER} or newer; "
            "upgrade it from https://nats.io/download, which keeps its data"
        )
    client.options.update(max_reconnect_attempts=-1, reconnect_time_wait=0.25)
    report = on_error
    return client


def _failure_to_connect(where: str, errors: list[Exception]) -> SembusError:
    """The last of the errors is the nearest to the cause."""
    if any("authorization" in str(error).lower() for error in errors):
        return Forbidden(
            f"the NATS server at {where} refused the credentials; check SEMBUS_AGENT and SEMBUS_PASSWORD"
        )
    cause = errors[-1]
    if isinstance(cause, ssl.SSLError):
        return Unavailable(f"TLS with {where} failed ({cause.reason}); check SEMBUS_TLS_CA")
    # Over TLS the server's hang-up can overtake its reason.
    if isinstance(cause, ConnectionResetError | BrokenPipeError | nats.errors.Error):
        return Unavailable(f"the server at {where} hung up; check the credentials and SEMBUS_URL")
    return Unavailable(
        f"cannot reach a NATS server at {where}; start one with `sembus up`, or set SEMBUS_URL"
    )


def _security(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if settings.password:
        options.update(user=settings.user or settings.agent, password=settings.password.get_secret_value())
    if settings.token:
        options["token"] = settings.token.get_secret_value()
    if settings.credentials:
        if not settings.credentials.is_file():
            raise InvalidInput(
                f"there is no credentials file {settings.credentials}; check SEMBUS_CREDENTIALS"
            )
        options["user_credentials"] = str(settings.credentials)
    if settings.tls_ca or settings.tls_cert:
        try:
            context = ssl.create_default_context(cafile=settings.tls_ca)
            if settings.tls_cert:
                context.load_cert_chain(settings.tls_cert, settings.tls_key)
        except OSError as error:
            raise InvalidInput(f"cannot load the TLS files ({error}); check SEMBUS_TLS_*") from None
        options["tls"] = context
    return options
