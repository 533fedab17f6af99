"""An A2A agent that knows nothing of the bus: python a2a_agent.py billing 9001

It stands in for one of yours. It is built on the official SDK, and follows a script in place of a language
model. The orders are synthetic.
"""

import socket
import sys

import uvicorn
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Message, Part, Role
from starlette.applications import Starlette

# Each agent's description, its first answer in a conversation, and its later ones.
AGENTS = {
    "billing": (
        "Handles refunds, invoices and charges.",
        "I see two charges. Which one is wrong?",
        "I have refunded it.",
    ),
    "shipping": (
        "Tracks parcels, and helps with late or lost deliveries.",
        "Your parcel arrives tomorrow.",
        "I have told the courier.",
    ),
}


class Scripted(AgentExecutor):
    def __init__(self, first: str, later: str) -> None:
        self._first = first
        self._later = later
        self._conversations: set[str | None] = set()

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        text = self._later if context.context_id in self._conversations else self._first
        self._conversations.add(context.context_id)
        answer = Message(
            message_id=context.task_id,
            context_id=context.context_id,
            role=Role.ROLE_AGENT,
            parts=[Part(text=text)],
        )
        await event_queue.enqueue_event(answer)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """It answers at once, so there is nothing to stop."""


def main(name: str, port: int) -> None:
    description, first, later = AGENTS[name]
    url = f"http://127.0.0.1:{port}"
    card = AgentCard(
        name=name,
        description=description,
        version="1",
        supported_interfaces=[AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")],
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id=name, name=name, description=description, tags=[name])],
    )
    handler = DefaultRequestHandler(Scripted(first, later), InMemoryTaskStore(), card)
    app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
    listener = socket.create_server(("127.0.0.1", port))
    print(f"{name} listens at {url}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in AGENTS or not sys.argv[2].isdigit():
        sys.exit(f"usage: {sys.argv[0]} {'|'.join(AGENTS)} PORT")
    main(sys.argv[1], int(sys.argv[2]))
