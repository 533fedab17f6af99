"""Wire the embedder."""

from sembus_core.protocol.embedding import EMBED
from sembus_embedder.model_loader import ModelLoader
from sembus_embedder.settings import EmbedderSettings
from sembus_service import Service, run_service


async def wire(service: Service) -> None:
    loader = ModelLoader(EmbedderSettings.load())
    service.require(lambda: loader.problem)
    service.spawn("running the model", loader.run)
    # A replica without its model takes no requests, so that they go to one that has it.
    await loader.loaded.wait()
    service.handle(EMBED, loader.embed, concurrency=256)


if __name__ == "__main__":
    run_service("embedder", wire)
