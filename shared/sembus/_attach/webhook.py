"""Posting deliveries to a URL, signed as Standard Webhooks."""

import asyncio
import base64
import json
import secrets
from datetime import UTC, datetime
from typing import Any

import httpx
from standardwebhooks import Webhook

from sembus import Delivery, InvalidInput
from sembus._attach.calling import Caller, Failed
from sembus_core.spans import outgoing_context

_SECRET_PREFIX = "whsec_"
_SECRET_BYTES = 32
_SHORTEST_SECRET_BYTES = 16
_QUOTED_CHARS = 200  # of a failure's body


def new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(_SECRET_BYTES)).decode()


def signer_of(secret: str) -> Webhook:
    """The library would drop what is not base64, and sign with the rest."""
    encoded = secret.strip().removeprefix(_SECRET_PREFIX)
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_SECRET_BYTES:
        raise InvalidInput(
            f"a secret is {_SECRET_PREFIX} and at least {_SHORTEST_SECRET_BYTES} bytes in base64; "
            f'make one with: echo "{_SECRET_PREFIX}$(openssl rand -base64 32)"'
        )
    return Webhook(key)


class Poster:
    def __init__(self, caller: Caller, url: httpx.URL, signer: Webhook, timeout: float) -> None:
        self._caller = caller
        self._url = url
        self._signer = signer
        self._timeout = timeout

    async def pass_on(self, delivery: Delivery) -> None:
        response = await self._post(delivery)
        if not response.is_success:
            body = " ".join(response.text[:_QUOTED_CHARS].split())
            raise Failed(f"the webhook answered with status {response.status_code}: {body or 'no body'}")
        # Where nobody asked, a body such as "OK" is no news.
        if delivery.artifact.question and response.content:
            await delivery.reply(_answer_in(response))

    async def _post(self, delivery: Delivery) -> httpx.Response:
        body = json.dumps(delivery._record.model_dump(mode="json") | {"attempt": delivery.attempt})
        now = datetime.now(UTC)
        headers = {
            "Content-Type": "application/json",
            "webhook-id": delivery.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(delivery.id, now, body),
            **outgoing_context(delivery.artifact),
        }
        try:
            async with asyncio.timeout(self._timeout):
                return await self._caller.post(self._url, content=body, headers=headers)
        except TimeoutError:
            raise Failed(f"the webhook did not answer in {self._timeout:g} s") from None
        except httpx.HTTPError as error:
            raise Failed(f"the webhook broke off its answer ({type(error).__name__}: {error})") from None


def _answer_in(response: httpx.Response) -> dict[str, Any] | str:
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not media_type.endswith(("/json", "+json")):
        return response.text
    try:
        value = response.json()
    except (ValueError, RecursionError):
        raise Failed(f"the webhook's answer is labelled {media_type}, and is not JSON") from None
    return value if isinstance(value, dict | str) else {"data": value}
