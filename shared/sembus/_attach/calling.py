"""The HTTP client for an attached agent or webhook: who gets credentials, and what an outage looks like."""

import re
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from sembus import InvalidInput, RetryAfter, TooLarge, Unavailable

MAX_RESPONSE_BYTES = 64 * 1024 * 1024  # a streamed answer is many times its text

_CONNECT_SECONDS = 5.0
_IDLE_SECONDS = 1.5  # less than servers keep a connection, so that none closes under a request
_USUAL_RETRY_SECONDS = 5.0
_SHORTEST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 3600.0
_OUTAGE_STATUSES = (httpx.codes.BAD_GATEWAY, httpx.codes.SERVICE_UNAVAILABLE)
_HEADER = re.compile(r"([!#$%&'*+.^_`|~0-9A-Za-z-]+):([\t -~]*)")


class Down(Unavailable):
    """The request reached nobody who could work on it."""


class Failed(Exception):
    """The other side got the delivery, and gave no answer to it."""


def parse_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        if url.userinfo:
            raise InvalidInput("the URL holds a password; give it with --header 'Authorization: Basic ...'")
        if url.scheme in ("http", "https") and url.host:
            return url
    raise InvalidInput("the URL must start with http:// or https://, as in http://127.0.0.1:9001")


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    """Lines of `Name: value`. An error never quotes one, as it may hold a secret."""
    headers = {}
    for line in filter(str.strip, lines):
        header = _HEADER.fullmatch(line.strip())
        if header is None:
            raise InvalidInput("a header is `Name: value` in ASCII, as in 'Authorization: Bearer TOKEN'")
        headers[header[1]] = header[2].strip()
    return headers


def origin_of(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


class Caller(httpx.AsyncClient):
    """Sends `credentials` to the origin of `url` alone, and follows no redirect.

    A request raises Down in an outage, RetryAfter at status 429, and TooLarge for an endless response.
    """

    def __init__(self, url: httpx.URL, credentials: dict[str, str]) -> None:
        super().__init__(
            headers={"Accept-Encoding": "identity"},  # or the limit would count compressed bytes
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=_IDLE_SECONDS),
        )
        self.origin = origin_of(url)
        self._credentials = credentials

    async def send(self, request: httpx.Request, *, stream: bool = False, **options: Any) -> httpx.Response:
        if origin_of(request.url) == self.origin:
            request.headers.update(self._credentials)
        try:
            response = await super().send(request, stream=True, **options)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            cause = str(error) or "timed out"
            raise Down(f"cannot connect to {origin_of(request.url)} ({cause})") from None
        try:
            _check_status(response)
            assert isinstance(response.stream, httpx.AsyncByteStream)
            response.stream = self.wrapped(response.stream)
            if not stream:
                await response.aread()
        except BaseException:
            await response.aclose()
            raise
        return response

    def wrapped(self, stream: httpx.AsyncByteStream) -> httpx.AsyncByteStream:
        return _Limited(stream)


def _check_status(response: httpx.Response) -> None:
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        raise RetryAfter(retry_seconds(response.headers.get("retry-after", "")))
    if response.status_code in _OUTAGE_STATUSES:
        raise Down(f"{origin_of(response.url)} answers with status {response.status_code}")


def retry_seconds(header: str) -> float:
    """A Retry-After header is a number of seconds or a date."""
    try:
        seconds = float(header) if header[:1].isdigit() else _seconds_until(header)
    except (ValueError, OverflowError):
        return _USUAL_RETRY_SECONDS
    return min(max(seconds, _SHORTEST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)


def _seconds_until(date: str) -> float:
    return parsedate_to_datetime(date).timestamp() - time.time()


class _Limited(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MAX_RESPONSE_BYTES:
                raise TooLarge(f"the response has more than {MAX_RESPONSE_BYTES:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
