"""Wire the embedder."""

from prometheus_client import Gauge

from sembus_core.limits import MAX_REQUESTS_IN_FLIGHT
from sembus_core.protocol.embedding import EMBED, EmbedRequest, Vectors
from sembus_core.protocol.names import SERVICES
from sembus_embedder.model_loader import ModelLoader
from sembus_embedder.on_demand import OnDemand
from sembus_embedder.replicas import Replicas
from sembus_embedder.settings import EmbedderSettings
from sembus_service import Service, run_service

_WAITING = Gauge("sembus_embedder_waiting_inputs", "Inputs that wait for the model.")


def _on_behalf_of(request: EmbedRequest, caller: str) -> str:
    """An agent that could name others would get as many turns as it liked."""
    return request.agent if request.agent and caller in SERVICES else caller


async def wire(service: Service) -> None:
    settings = EmbedderSettings.load()
    loader = ModelLoader(settings)
    others = {
        "teacher": OnDemand("teacher", settings.of_teacher()),
        "companion": OnDemand("companion", settings.of_companion()),
    }
    replicas = Replicas(service.connection, loader)

    async def embed(request: EmbedRequest, caller: str) -> Vectors:
        agent = _on_behalf_of(request, caller)
        if request.role == "main":
            vectors = await replicas.embed(request, agent)
            model = loader.model
        else:
            model = await others[request.role].model()
            vectors = await model.embed(request, agent)
        if model and request.find_foreign:
            return vectors.model_copy(update={"foreign": await model.foreign(request.texts)})
        return vectors

    async def embed_here(request: EmbedRequest, caller: str) -> Vectors:
        return await loader.embed(request, _on_behalf_of(request, caller))

    _WAITING.set_function(lambda: len(loader.model.batcher.backlog) if loader.model else 0)
    service.require(lambda: loader.problem)
    service.spawn("running the model", loader.run)
    for role, other in others.items():
        service.spawn(f"running the {role}", other.run)
    # A replica without its model takes no requests, so that they go to one that has it.
    await loader.loaded.wait()
    service.spawn("finding other embedders", replicas.run)
    service.handle(EMBED, embed, concurrency=MAX_REQUESTS_IN_FLIGHT)
    service.handle(replicas.endpoint, embed_here, concurrency=MAX_REQUESTS_IN_FLIGHT)


if __name__ == "__main__":
    run_service("embedder", wire)
