"""What the embedder reads from SEMBUS_* variables."""

import os
from typing import Literal, Self

from pydantic import Field, HttpUrl, SecretStr, model_validator

from sembus_core.settings import EnvSettings

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def _default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)


class EmbedderSettings(EnvSettings):
    model: str = DEFAULT_MODEL
    engine: Literal["auto", "ctranslate2", "sentence-transformers"] = "auto"
    embedding_workers: int = Field(default_factory=_default_workers, ge=1, le=256)
    embedding_cache_size: int = Field(default=10_000, ge=0)

    embedding_url: HttpUrl | None = None
    embedding_model: str | None = None
    embedding_api_key: SecretStr | None = None
    embedding_concurrency: int = Field(default=4, ge=1, le=256)
    embedding_batch_size: int = Field(default=64, ge=1, le=2048)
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
        return self
