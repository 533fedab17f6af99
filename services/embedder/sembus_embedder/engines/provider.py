"""A remote model behind OpenAI's embeddings API."""

from collections.abc import Sequence
from typing import Self

import httpx
import numpy as np
import stamina
from pydantic import BaseModel, ValidationError

from sembus_core.errors import InvalidInput, Unavailable
from sembus_embedder.engines import Limits
from sembus_embedder.settings import EmbedderSettings
from sembus_embedder.windows import Floats, Window

_ATTEMPTS = 6
_LONGEST_WAIT = 20.0
_TEXT_REFUSED = (400, 413, 422)


class _Row(BaseModel):
    index: int
    embedding: list[float]


class _Answer(BaseModel):
    data: list[_Row]


class _Transient(Exception):
    """Its message, like every error here, leaves out the provider's own, which may quote the text or key."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


def _backoff(error: BaseException) -> bool | float:
    return isinstance(error, _Transient) and (error.retry_after or True)


class ProviderEngine:
    """Its tokens are bytes of UTF-8, since the provider's tokenizer is unknown."""

    name = "provider"

    def __init__(self, settings: EmbedderSettings) -> None:
        self.model = str(settings.embedding_model)
        self.dimension = 0
        window, size = settings.embedding_window_bytes, settings.embedding_batch_size
        self.limits = Limits(window, window * size, size, settings.embedding_concurrency)
        url = httpx.URL(str(settings.embedding_url))
        self._url = url.copy_with(path=url.path.rstrip("/").removesuffix("/embeddings") + "/embeddings")
        self._who = f"The embedding provider at {url.netloc.decode()}"
        key = settings.embedding_api_key
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {},
            timeout=httpx.Timeout(60, connect=5),
            limits=httpx.Limits(max_connections=self.limits.calls),
        )

    @classmethod
    async def open(cls, settings: EmbedderSettings) -> Self:
        """Ask for one vector, to learn the dimension and that the settings are right."""
        engine = cls(settings)
        try:
            engine.dimension = (await engine.embed([Window("ready", b"ready")])).shape[1]
        except InvalidInput:
            raise Unavailable(f"{engine._who} refuses a plain text; check SEMBUS_EMBEDDING_MODEL.") from None
        finally:
            if not engine.dimension:
                await engine.aclose()
        return engine

    def tokenize(self, texts: list[str]) -> Sequence[Sequence[int]]:
        return [text.encode() for text in texts]

    async def embed(self, windows: list[Window]) -> Floats:
        texts = [window.text or " " for window in windows]  # The API has no vector for "".
        try:
            async for attempt in stamina.retry_context(_backoff, attempts=_ATTEMPTS, wait_jitter=0.1):
                with attempt:
                    vectors = self._read(await self._post(texts), len(texts))
        except _Transient as error:
            raise Unavailable(
                f"{self._who} {error}; check that it is up, and SEMBUS_EMBEDDING_URL."
            ) from None
        if self.dimension and vectors.shape[1] != self.dimension:
            raise Unavailable(
                f"{self._who} now gives {vectors.shape[1]} dimensions, not {self.dimension}; "
                "name the new model in SEMBUS_EMBEDDING_MODEL, and run `sembus reindex`."
            )
        return vectors

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _post(self, texts: list[str]) -> bytes:
        request = {"model": self.model, "input": texts, "encoding_format": "float"}
        try:
            response = await self._client.post(self._url, json=request)
        except httpx.RequestError as error:
            raise _Transient(f"did not answer ({type(error).__name__})") from None
        status = response.status_code
        if response.is_success:
            return response.content
        if status in (408, 429) or status >= 500:
            wait = response.headers.get("Retry-After", "")
            raise _Transient(
                f"answers {status}", min(float(wait), _LONGEST_WAIT) if wait.isdecimal() else None
            )
        if status in _TEXT_REFUSED:
            raise InvalidInput(
                f"{self._who} refused a text ({status}); try a lower SEMBUS_EMBEDDING_WINDOW_BYTES."
            )
        setting = "API_KEY" if status in (401, 403) else "URL and SEMBUS_EMBEDDING_MODEL"
        raise Unavailable(f"{self._who} answers {status}; check SEMBUS_EMBEDDING_{setting}.")

    @staticmethod
    def _read(body: bytes, count: int) -> Floats:
        try:
            rows = sorted(_Answer.model_validate_json(body).data, key=lambda row: row.index)
        except ValidationError:
            raise _Transient("answers with something other than embeddings") from None
        lengths = {len(row.embedding) for row in rows}
        if [row.index for row in rows] != list(range(count)) or len(lengths) != 1 or 0 in lengths:
            raise _Transient("does not answer with one vector for each text")
        return np.array([row.embedding for row in rows], dtype=np.float32)
