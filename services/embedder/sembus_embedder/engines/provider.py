"""A remote model behind OpenAI's embeddings API."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from email.utils import parsedate_to_datetime
from typing import Self

import httpx
import numpy as np
import stamina
from pydantic import BaseModel, ValidationError

from sembus_core.errors import InvalidInput, Unavailable
from sembus_embedder.engines import Limits, Prompts
from sembus_embedder.settings import EmbedderSettings
from sembus_embedder.windows import Floats, Window

_ATTEMPTS = 6
# Callers wait through a pause this long. During a longer one they are told that the provider is away.
_LONGEST_WAIT = 20.0
_PROBE = "ready"
_TEXT_REFUSED = (400, 413, 422)
# Just under the lengths at which models end, the longest first.
_WINDOW_BYTES = tuple(2**power - 16 for power in range(17, 6, -1))
_TOKEN_A_BYTE = "7;3,9:1!"  # no tokenizer joins these


class _Row(BaseModel):
    index: int | None = None  # Gemini leaves out a 0
    embedding: list[float]


class _Answer(BaseModel):
    data: list[_Row]


class _Transient(Exception):
    """Its message, like every error here, leaves out the provider's own, which may quote the text or key."""


class _Throttled(_Transient):
    """The provider is busy, which says nothing about the texts."""

    def __init__(self, cause: str, wait: float) -> None:
        super().__init__(cause)
        self.wait = wait


class _TextFails(_Transient):
    """These texts failed, and right afterwards a plain one did not."""


def _backoff(error: BaseException) -> bool | float:
    if isinstance(error, _Throttled):
        return error.wait <= _LONGEST_WAIT and (error.wait or True)
    return 0.01 if isinstance(error, _TextFails) else isinstance(error, _Transient)


def _seconds(retry_after: str) -> float:
    """The header holds a number or a date. A day at most, in case it is a slip."""
    try:
        is_number = retry_after.replace(".", "", 1).isdecimal()
        wait = (
            float(retry_after) if is_number else parsedate_to_datetime(retry_after).timestamp() - time.time()
        )
    except ValueError:
        return 0
    return min(max(wait, 0), 86_400)


class ProviderEngine:
    """Its tokens are bytes of UTF-8, since the provider's tokenizer is unknown."""

    name = "provider"
    prompts = Prompts()

    def __init__(self, settings: EmbedderSettings) -> None:
        self.model = str(settings.embedding_model)
        self._request: dict[str, object] = {"model": self.model}
        if settings.embedding_dimensions:
            self._request["dimensions"] = settings.embedding_dimensions
            self.model += f"@{settings.embedding_dimensions}"
        self.dimension = 0
        self.vocabulary: Mapping[str, int] = {}
        self._quiet_until = 0.0
        window = settings.embedding_window_bytes
        size = settings.embedding_batch_size
        self.limits = Limits(window, window * size, size, settings.embedding_concurrency)
        url = httpx.URL(str(settings.embedding_url))
        self._url = url.copy_with(path=url.path.rstrip("/").removesuffix("/embeddings") + "/embeddings")
        self._who = f"The embedding provider at {url.netloc.decode()}"
        key = settings.embedding_api_key.get_secret_value() if settings.embedding_api_key else None
        header = settings.embedding_key_header
        self._client = httpx.AsyncClient(
            headers={header or "Authorization": key if header else f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(60, connect=5),
            limits=httpx.Limits(max_connections=self.limits.calls),
        )

    @classmethod
    async def open(cls, settings: EmbedderSettings) -> Self:
        """Learn the dimension, how much the model reads at once, and that the settings are right."""
        engine = cls(settings)
        try:
            engine.dimension = len(await engine._vector(_PROBE))
            engine.limits = engine.limits._replace(window=await engine._longest_window())
        except BaseException:
            await engine.aclose()
            raise
        return engine

    def tokenize(self, texts: list[str]) -> Sequence[Sequence[int]]:
        return [text.encode() for text in texts]

    async def embed(self, windows: list[Window]) -> Floats:
        texts = [window.prompt + window.text or " " for window in windows]  # The API has no vector for "".
        failures: list[_Transient] = []
        try:
            async for attempt in stamina.retry_context(
                _backoff, attempts=_ATTEMPTS, timeout=90, wait_jitter=0.1
            ):
                with attempt:
                    vectors = await self._attempt(texts, failures)
        except _Transient as error:
            # A provider that fails now and then fails some probes too, and then no text is blamed.
            if all(isinstance(failure, _TextFails) for failure in failures):
                raise self._refusal(str(error)) from None
            remedy = (
                "wait, or raise its quota"
                if getattr(error, "wait", 0)
                else "check that it is up, and SEMBUS_EMBEDDING_URL"
            )
            raise Unavailable(f"{self._who} {error}; {remedy}.") from None
        if self.dimension and vectors.shape[1] != self.dimension:
            raise Unavailable(
                f"{self._who} now gives {vectors.shape[1]} dimensions, not {self.dimension}; "
                "name the new model in SEMBUS_EMBEDDING_MODEL, and run `sembus reindex`."
            )
        return vectors

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _vector(self, text: str) -> Floats:
        vector: Floats = (await self.embed([Window(text, ())]))[0]
        return vector

    async def _longest_window(self) -> int:
        """TEI and Ollama cut a text that is too long for their model, and do not say so."""
        wanted = self.limits.window
        for size in (wanted, *(size for size in _WINDOW_BYTES if size < wanted)):
            if await self._reads_to_the_end(size):
                return size
        raise Unavailable(f"{self._who} reads only the start of a text; check SEMBUS_EMBEDDING_MODEL.")

    async def _reads_to_the_end(self, size: int) -> bool:
        """Whether the last word of so many bytes moves the vector further than asking twice does."""
        filler = (_TOKEN_A_BYTE * size)[: size - len(" yes")]
        try:
            first, again, other = [await self._vector(filler + end) for end in (" yes", " yes", " war")]
        except InvalidInput:
            return False
        return bool(np.linalg.norm(first - other) > 2 * np.linalg.norm(first - again))

    async def _attempt(self, texts: list[str], failures: list[_Transient]) -> Floats:
        try:
            return self._read(await self._post(texts), len(texts))
        except InvalidInput:
            # Some providers answer an expired key as they answer a bad text.
            if texts != [_PROBE] and await self._takes_a_plain_text():
                raise
            raise Unavailable(
                f"{self._who} refuses a plain text; check SEMBUS_EMBEDDING_API_KEY, _MODEL and _DIMENSIONS."
            ) from None
        except _Transient as error:
            fault = error
        if not isinstance(fault, _Throttled) and texts != [_PROBE] and await self._takes_a_plain_text():
            if len(texts) > 1:
                raise self._refusal(str(fault))  # the halves are tried apart
            fault = _TextFails(str(fault))
        failures.append(fault)
        raise fault

    async def _takes_a_plain_text(self) -> bool:
        try:
            self._read(await self._post([_PROBE]), 1)
        except (_Transient, InvalidInput):
            return False
        return True

    def _refusal(self, cause: str) -> InvalidInput:
        return InvalidInput(
            f"{self._who} refused a text (it {cause}); try a lower SEMBUS_EMBEDDING_WINDOW_BYTES."
        )

    async def _post(self, texts: list[str]) -> bytes:
        wait = self._quiet_until - time.monotonic()
        if wait > _LONGEST_WAIT:
            raise _Throttled("has asked for a pause", wait)
        await asyncio.sleep(wait)
        try:
            response = await self._client.post(self._url, json={**self._request, "input": texts})
        except httpx.RequestError as error:
            raise _Transient(f"did not answer ({type(error).__name__})") from None
        status = response.status_code
        if response.is_success:
            return response.content
        if status in (408, 429, 503):
            wait = _seconds(response.headers.get("Retry-After", ""))
            self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
            raise _Throttled(f"answers {status}", wait)
        if status >= 500:
            raise _Transient(f"answers {status}")
        if status in _TEXT_REFUSED:
            raise self._refusal(f"answers {status}")
        setting = "API_KEY" if status in (401, 403) else "URL and SEMBUS_EMBEDDING_MODEL"
        raise Unavailable(f"{self._who} answers {status}; check SEMBUS_EMBEDDING_{setting}.")

    @staticmethod
    def _read(body: bytes, count: int) -> Floats:
        try:
            data = _Answer.model_validate_json(body).data
        except ValidationError:
            raise _Transient("answers with something other than embeddings") from None
        rows = {place if row.index is None else row.index: row.embedding for place, row in enumerate(data)}
        lengths = set(map(len, rows.values()))
        if len(data) != count or sorted(rows) != list(range(count)) or len(lengths) != 1 or 0 in lengths:
            raise _Transient("does not answer with one vector for each text")
        return np.array([rows[index] for index in range(count)], dtype=np.float32)
