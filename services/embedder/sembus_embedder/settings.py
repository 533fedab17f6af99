"""What the embedder reads from SEMBUS_* variables."""

import os
from typing import Literal, Self

from pydantic import Field, HttpUrl, SecretStr, model_validator

from sembus_core.settings import EnvSettings

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_COMPANION = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"


def _default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)


class EmbedderSettings(EnvSettings):
    model: str = DEFAULT_MODEL
    engine: Literal["auto", "ctranslate2", "sentence-transformers"] = "auto"
    embedding_workers: int = Field(default_factory=_default_workers, ge=1, le=256)
    embedding_cache_size: int = Field(default=10_000, ge=0)

    query_prompt: str = Field(default="", max_length=1000)
    document_prompt: str = Field(default="", max_length=1000)
    teacher_model: str | None = None
    companion_model: str = DEFAULT_COMPANION  # or "none"

    embedding_url: HttpUrl | None = None
    embedding_model: str | None = None
    embedding_api_key: SecretStr | None = None
    embedding_key_header: str | None = Field(default=None, pattern=r"^[A-Za-z0-9-]+$")
    embedding_concurrency: int = Field(default=4, ge=1, le=256)
    embedding_batch_size: int = Field(default=32, ge=1, le=2048)  # the most that TEI takes
    embedding_dimensions: int | None = Field(default=None, ge=1)
    embedding_window_bytes: int = Field(default=2000, ge=64)

    @model_validator(mode="after")
    def _provider_is_whole(self) -> Self:
        if (self.embedding_url is None) != (self.embedding_model is None):
            raise ValueError(
                "a provider needs both SEMBUS_EMBEDDING_URL and SEMBUS_EMBEDDING_MODEL; set the missing one, "
                "or name a local model with SEMBUS_MODEL"
            )
        key = self.embedding_api_key.get_secret_value() if self.embedding_api_key else ""
        if not all("!" <= character <= "~" for character in key):
            raise ValueError(
                "SEMBUS_EMBEDDING_API_KEY holds a space or a line break; set it to the key alone"
            )
        longest = max(len(prompt.encode()) for prompt in (self.query_prompt, self.document_prompt))
        if self.embedding_url and 2 * longest > self.embedding_window_bytes:
            raise ValueError("a prompt fills over half of SEMBUS_EMBEDDING_WINDOW_BYTES; raise that")
        return self

    def of_teacher(self) -> Self | None:
        """The teacher leaves half the cores to routing."""
        if self.teacher_model is None:
            return None
        return self._of_local(self.teacher_model, "auto", max(1, self.embedding_workers // 2))

    def of_companion(self) -> Self | None:
        if self.companion_model == "none":
            return None
        return self._of_local(self.companion_model, self.engine, self.embedding_workers)

    def _of_local(self, model: str, engine: str, workers: int) -> Self:
        """Another model, with prompts of its own."""
        unset = {"embedding_url": None, "query_prompt": "", "document_prompt": ""}
        chosen = {"model": model, "engine": engine, "embedding_workers": workers}
        return self.model_copy(update=unset | chosen)
