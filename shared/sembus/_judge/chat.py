"""A language model behind an OpenAI-compatible chat endpoint."""

import asyncio
import time
from typing import Any

import httpx
import stamina
from pydantic import BaseModel, Field, ValidationError

from sembus_core.errors import Forbidden, InvalidInput, SembusError

KEY_VARIABLE = "SEMBUS_LLM_API_KEY"

_CONNECT_SECONDS = 5
_FIRST_RETRY_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 300
_SHOWN_CHARS = 200  # of a server's error
_TRY_AGAIN = (408, 409, 429)  # and every 5xx
_BAD_REQUEST = (400, 413, 422)


class NoCompletion(SembusError):
    """This request got no usable answer, but the next one may."""


class _Busy(NoCompletion):
    """The same request may succeed later."""


class _Said(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Said


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class ChatModel:
    def __init__(self, url: str, model: str, key: str | None) -> None:
        """`url` is the API's base, such as https://api.openai.com/v1, or the endpoint itself."""
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise InvalidInput("--llm-url takes the API's address, such as http://127.0.0.1:11434/v1")
        path = base.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._url = base.copy_with(path=f"{path}/chat/completions")
        self._who = f"the language model at {base.netloc.decode()}"
        self._model = model
        self._key = key
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
        )
        self._unsupported: set[str] = set()  # parameters that this server has refused
        self._quiet_until = 0.0

    async def aclose(self) -> None:
        await self._client.aclose()

    async def complete(
        self, instructions: str, data: str, schema: dict[str, Any], *, temperature: float, timeout: float
    ) -> str:
        """Ask once, and try again within `timeout` seconds while the server is busy or away.

        Args:
            instructions: The system message.
            data: The user message.
            schema: The JSON that is wanted back. A server that cannot enforce it is asked without.
            temperature: Left out likewise where the model refuses it.
            timeout: For all tries together.

        Raises:
            NoCompletion: No answer came in time, or this request was refused.
            Forbidden: The key is refused, or its quota is used up.
            InvalidInput: The address or the model is wrong.
        """
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": data}]
        shape = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
        options = {"response_format": shape, "temperature": temperature}
        retries = stamina.retry_context(
            _Busy,
            attempts=None,
            timeout=timeout,
            wait_initial=_FIRST_RETRY_SECONDS,
            wait_jitter=_FIRST_RETRY_SECONDS,
        )
        try:
            async with asyncio.timeout(timeout):
                async for attempt in retries:
                    with attempt:
                        return await self._try(messages, options)
        except TimeoutError:
            pass
        raise NoCompletion(f"{self._who} gave no answer in {timeout:g} s")

    async def _try(self, messages: list[dict[str, str]], options: dict[str, Any]) -> str:
        await asyncio.sleep(self._quiet_until - time.monotonic())
        options = {name: value for name, value in options.items() if name not in self._unsupported}
        try:
            response = await self._client.post(
                self._url, json={"model": self._model, "messages": messages, **options}
            )
        except httpx.RequestError as error:
            raise _Busy(f"{self._who} cannot be reached ({type(error).__name__})") from None
        if not response.is_success:
            raise self._failure(response, options)
        try:
            return _Completion.model_validate_json(response.content).choices[0].message.content or ""
        except ValidationError:
            raise NoCompletion(f"{self._who} answers with something other than a completion") from None

    def _failure(self, response: httpx.Response, options: dict[str, Any]) -> SembusError:
        status = response.status_code
        body = response.text
        shown = " ".join((body.replace(self._key, "…") if self._key else body).split())[:_SHOWN_CHARS]
        cause = f"{self._who} answers {status}: {shown}"
        if status in (401, 402, 403) or "insufficient_quota" in body:
            return Forbidden(f"{cause}; check {KEY_VARIABLE}, and that key's quota")
        if status in _TRY_AGAIN or response.is_server_error:
            self._pause_for(response.headers.get("Retry-After", ""))
            return _Busy(cause)
        if status not in _BAD_REQUEST or "model_not_found" in body:
            return InvalidInput(f"{cause}; check --llm-url and --llm-model")
        refused = {name for name in options if name in body.replace("json_schema", "response_format")}
        self._unsupported |= refused
        return _Busy(cause) if refused else NoCompletion(cause)

    def _pause_for(self, retry_after: str) -> None:
        """The limit is the key's, so every request waits."""
        if retry_after.replace(".", "", 1).isdecimal():
            seconds = min(float(retry_after), _LONGEST_PAUSE_SECONDS)
            self._quiet_until = max(self._quiet_until, time.monotonic() + seconds)
