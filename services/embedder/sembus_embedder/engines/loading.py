"""Choose the engine that the settings ask for. Each is imported only when chosen, as imports take seconds."""

import asyncio
import shutil
import sys
from pathlib import Path

import structlog

from sembus_core.errors import Unavailable
from sembus_embedder.engines import Engine, store
from sembus_embedder.settings import EmbedderSettings

logger = structlog.get_logger()


async def open_engine(settings: EmbedderSettings) -> Engine:
    """Raises Unavailable, with the cause and the remedy, while the model is missing."""
    if settings.embedding_url is not None:
        from sembus_embedder.engines.provider import ProviderEngine

        return await ProviderEngine.open(settings)

    model = await asyncio.to_thread(store.model_name, settings.model)
    if settings.engine == "ctranslate2" or (settings.engine == "auto" and not await asyncio.to_thread(_gpu)):
        folder = store.converted_folder(model)
        engine = await _tuned(settings, folder, model)
        if not isinstance(engine, store.Unsupported):
            return engine
        if settings.engine == "ctranslate2":
            raise Unavailable(f"ctranslate2 cannot run {model}, as {engine.reason}; use --engine auto.")
        logger.info("model_not_converted", model=model, reason=engine.reason)
    return await asyncio.to_thread(_open_reference, settings.model, model, settings.embedding_workers)


async def _tuned(settings: EmbedderSettings, folder: Path, model: str) -> Engine | store.Unsupported:
    if not await asyncio.to_thread(folder.is_dir) and (failure := await _convert(settings.model, folder)):
        return failure
    return await asyncio.to_thread(_open_tuned, folder, model, settings.embedding_workers)


def _gpu() -> bool:
    import ctranslate2

    if not ctranslate2.get_cuda_device_count():
        return False
    from sembus_embedder.engines.reference import has_cuda

    return has_cuda()


def _open_reference(source: str, model: str, workers: int) -> Engine:
    from sembus_embedder.engines.reference import ReferenceEngine

    return ReferenceEngine(source, model, workers)


def _open_tuned(folder: Path, model: str, workers: int) -> Engine | store.Unsupported:
    from sembus_embedder.engines.tuned import TunedEngine

    try:
        found = store.read_manifest(folder)
        return TunedEngine(folder, found, model, workers) if isinstance(found, store.Converted) else found
    except Exception as error:  # The tokenizer's errors have no narrower class.
        shutil.rmtree(folder, ignore_errors=True)
        raise Unavailable(f"The converted model in {folder} was damaged, and is being made again.") from error


async def _convert(source: str, folder: Path) -> store.Unsupported | None:
    logger.info("model_converting", model=source, folder=str(folder))
    command = (sys.executable, "-P", "-m", "sembus_embedder.engines.conversion", source, str(folder))
    process = await asyncio.create_subprocess_exec(
        *command, stdout=asyncio.subprocess.DEVNULL, stderr=asyncio.subprocess.PIPE
    )
    try:
        _, errors = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        lines = errors.decode(errors="replace").strip().splitlines()
        if lines and process.returncode == store.EXPLAINED:
            raise Unavailable(lines[-1])
        cause = lines[-1] if lines else f"exit status {process.returncode}"
        return store.Unsupported(reason=f"converting it failed ({cause})")
    return None
