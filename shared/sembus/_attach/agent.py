"""Passing deliveries on to an A2A agent.

The agent's ids for a context and for a task that needs input are tags of the answer. So the bus keeps them,
and any `attach` can go on with a conversation.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any

from a2a.client import Client, ClientCallContext, ClientConfig, ClientFactory
from a2a.types import (
    AgentCard,
    CancelTaskRequest,
    GetTaskRequest,
    Role,
    SendMessageRequest,
    StreamResponse,
    Task,
    TaskState,
)
from a2a.utils.constants import INTERRUPTED_TASK_STATES, TransportProtocol
from a2a.utils.errors import A2AError, ContentTypeNotSupportedError, InvalidParamsError, TaskNotFoundError
from google.protobuf.json_format import ParseError

from sembus import Delivery, InvalidInput, RetryAfter, SembusError, TooLarge
from sembus._attach.calling import Caller, Down, Failed
from sembus._attach.remote_task import RemoteTask
from sembus_core.a2a import message_of, tagged
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.spans import outgoing_context

BINDINGS = [TransportProtocol.JSONRPC.value, TransportProtocol.HTTP_JSON.value]

_CONTEXT_TAG = "a2a-context:"
_TASK_TAG = "a2a-task:"
_HISTORY_LENGTH = 50  # how far back in a thread its last answer is looked for
_FIRST_POLL_SECONDS = 0.01
_LONGEST_POLL_SECONDS = 1.0
_CANCEL_SECONDS = 5.0
_QUOTED_CHARS = 500  # of the agent's reasons


def client_of(card: AgentCard, caller: Caller) -> Client:
    factory = ClientFactory(ClientConfig(httpx_client=caller, supported_protocol_bindings=BINDINGS))
    try:
        return factory.create(card)
    except ValueError:
        raise InvalidInput("the card names no URL for A2A 1.0 or 0.3 over JSON-RPC or HTTP+JSON") from None


class Agent:
    def __init__(
        self,
        client: Client,
        streams: bool,
        bus_agent: str,
        timeout: float,
        read_card: Callable[[], Awaitable[object]],
    ) -> None:
        """`timeout` is how many seconds the agent may go without news."""
        self._read_card = read_card
        self._last_call_broke = False
        self._client = client
        self._streams = streams
        self._bus_agent = bus_agent
        self._timeout = timeout

    async def pass_on(self, delivery: Delivery) -> None:
        if self._last_call_broke:
            await self._check_alive()
        try:
            task = await self._converse(delivery)
        except ContentTypeNotSupportedError as error:
            await delivery.decline(_quoted(error))
            return
        except TimeoutError:
            self._last_call_broke = True
            raise Failed(f"the agent was silent for {self._timeout:g} s") from None
        except TooLarge:
            raise
        except (A2AError, ParseError, ValueError) as error:
            self._last_call_broke = True
            raise Failed(f"the call to the agent failed: {_quoted(error)}") from None

        if task.state == TaskState.TASK_STATE_REJECTED:
            await delivery.decline(_quoted(task.last_words) or "the agent rejected the task")
        elif task.state == TaskState.TASK_STATE_COMPLETED or task.needs_input:
            tags = [_CONTEXT_TAG + task.context_id] if task.context_id else []
            if task.needs_input:
                tags.append(_TASK_TAG + task.id)
            await delivery.reply(task.payload(), hold=task.needs_input, tags=tags)
        else:
            verb = "was cancelled" if task.state == TaskState.TASK_STATE_CANCELED else "failed"
            raise Failed(f"the agent's task {verb}: {_quoted(task.last_words) or 'it gave no reason'}")

    async def _check_alive(self) -> None:
        """Behind a proxy or a container's port, an agent that is down still accepts connections."""
        try:
            await self._read_card()
        except SembusError as error:
            raise Down(str(error)) from None
        self._last_call_broke = False

    async def _converse(self, delivery: Delivery) -> RemoteTask:
        history = await delivery.history(limit=_HISTORY_LENGTH) if delivery.artifact.thread else []
        own = [each for each in history if self._is_own(each, delivery)]
        waiting = await self._waiting_task(own[-1]) if own and own[-1] is history[-1] else None
        known_context = tagged(own[-1].tags, _CONTEXT_TAG) if own else ""

        request = SendMessageRequest(message=message_of(delivery.artifact))
        message = request.message
        message.role = Role.ROLE_USER
        # With the delivery's id, no caller can choose the id of another's message.
        message.message_id = ".".join(filter(None, (message.message_id, delivery.id)))
        message.context_id = known_context or delivery.artifact.thread_key or ""
        message.task_id = waiting.id if waiting else ""
        del message.reference_task_ids[:]  # they name the gateway's tasks, and not this agent's
        # A task can be cancelled only once its id is known.
        request.configuration.return_immediately = not self._streams and not waiting

        task = RemoteTask(waiting)
        try:
            await self._run(request, task, delivery)
        except InvalidParamsError:
            if task.id or not message.context_id:
                raise
            message.context_id = ""  # an agent may insist on naming its contexts itself
            await self._run(request, task, delivery)
        return task

    def _is_own(self, artifact: StoredArtifact, delivery: Delivery) -> bool:
        return artifact.producer == self._bus_agent and artifact.origin == delivery.subscription

    async def _waiting_task(self, answer: StoredArtifact) -> Task | None:
        """The task that the answer left open, unless the agent has lost or ended it since."""
        task_id = tagged(answer.tags, _TASK_TAG)
        if not task_id:
            return None
        try:
            async with asyncio.timeout(self._timeout):
                task = await self._client.get_task(GetTaskRequest(id=task_id))
        except TaskNotFoundError:
            return None
        return task if task.status.state in INTERRUPTED_TASK_STATES else None

    async def _run(self, request: SendMessageRequest, task: RemoteTask, delivery: Delivery) -> None:
        try:
            async with asyncio.timeout(self._timeout) as silence:
                await self._listen(request, task, delivery, silence)
                await self._poll(task, delivery, silence)
        except (RetryAfter, Down):
            raise  # the agent has not begun
        except BaseException:
            await self._cancel(task)
            raise

    async def _listen(
        self, request: SendMessageRequest, task: RemoteTask, delivery: Delivery, silence: asyncio.Timeout
    ) -> None:
        context = ClientCallContext(service_parameters=outgoing_context(delivery.artifact))
        events: Any = self._client.send_message(request, context=context)
        async with aclosing(events):
            async for event in events:
                await self._take(event, task, delivery, silence)
                if task.has_ended or task.needs_input:
                    return

    async def _poll(self, task: RemoteTask, delivery: Delivery, silence: asyncio.Timeout) -> None:
        """For an agent that does not stream, or whose stream ended early."""
        pause = _FIRST_POLL_SECONDS
        previous = None
        while not (task.has_ended or task.needs_input):
            if not task.id:
                raise Failed("the agent ended its response without a task or a message")
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_POLL_SECONDS)
            try:
                snapshot = await self._client.get_task(GetTaskRequest(id=task.id))
            except RetryAfter as busy:
                pause = busy.seconds
                continue
            except Down as error:
                raise Failed(f"the agent went down in the middle of its task: {error}") from None
            if snapshot != previous:
                await self._take(StreamResponse(task=snapshot), task, delivery, silence)
            previous = snapshot

    async def _take(
        self, event: StreamResponse, task: RemoteTask, delivery: Delivery, silence: asyncio.Timeout
    ) -> None:
        silence.reschedule(asyncio.get_running_loop().time() + self._timeout)
        text = task.apply(event)
        if text and delivery.artifact.question and not task.has_ended:
            await delivery.send(text)

    async def _cancel(self, task: RemoteTask) -> None:
        """Nobody will read the task's answer, so the agent may stop."""
        if task.id and not task.has_ended:
            with suppress(Exception):
                async with asyncio.timeout(_CANCEL_SECONDS):
                    await self._client.cancel_task(CancelTaskRequest(id=task.id))


def _quoted(reason: object) -> str:
    return " ".join(str(reason)[:_QUOTED_CHARS].split())
