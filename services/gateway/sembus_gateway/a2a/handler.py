"""A2A's operations, for the SDK's bindings to call."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from typing import NoReturn

from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    ListTasksResponse,
    SendMessageRequest,
    SubscribeToTaskRequest,
    Task,
    TaskState,
)
from a2a.utils.constants import TERMINAL_TASK_STATES
from a2a.utils.errors import (
    InternalError,
    InvalidParamsError,
    PushNotificationNotSupportedError,
    TaskNotCancelableError,
    TaskNotFoundError,
    UnsupportedOperationError,
)
from a2a.utils.task import apply_history_length, validate_history_length
from starlette.requests import Request

from sembus import Conflict, InvalidInput, NotFound, SembusError
from sembus_gateway.a2a.listing import list_tasks
from sembus_gateway.a2a.tasks import Tasks
from sembus_gateway.a2a.turns import Turn, artifact_update, status_update, task_of
from sembus_gateway.hanging_up import unless_caller_hangs_up

_STATES = TaskState.keys()


@contextmanager
def _tasks_of(context: ServerCallContext) -> Iterator[Tasks]:
    """The caller's tasks. The bus's errors become A2A's, and keep their code."""
    try:
        yield Tasks(context.state["request"])
    except NotFound:  # forgotten meanwhile
        raise TaskNotFoundError from None
    except Conflict:
        raise UnsupportedOperationError("another message has just continued this task") from None
    except SembusError as error:
        kind = InvalidParamsError if isinstance(error, InvalidInput) else InternalError
        raise kind(f"{error.code}: {error}") from None


class GroupHandler(RequestHandler):
    """A caller that hangs up cancels nothing: its task goes on, and it can come back for it."""

    @validate_request_params
    async def on_message_send(self, params: SendMessageRequest, context: ServerCallContext) -> Task:
        with _tasks_of(context) as tasks:
            turns = await _send(tasks, params)
            if not params.configuration.return_immediately:
                turns[-1] = await unless_caller_hangs_up(context.state["request"], tasks.ended(turns[-1]))
            return apply_history_length(task_of(turns), params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _tasks_of(context) as tasks:
            turns = await _send(tasks, params)
            yield apply_history_length(task_of(turns), params.configuration)
            async for event in _updates(tasks, turns):
                yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _tasks_of(context) as tasks:
            turns = await tasks.read(params.id)
            if turns[-1].state in TERMINAL_TASK_STATES:
                raise UnsupportedOperationError("the task has ended; get it instead")
            yield task_of(turns)
            while turns[-1].state not in TERMINAL_TASK_STATES:
                if turns[-1].state == TaskState.TASK_STATE_INPUT_REQUIRED:
                    turns.append(await tasks.next_turn(turns))
                    yield status_update(turns[-1])
                async for event in _updates(tasks, turns):
                    yield event

    @validate_request_params
    async def on_get_task(self, params: GetTaskRequest, context: ServerCallContext) -> Task:
        validate_history_length(params)
        with _tasks_of(context) as tasks:
            return apply_history_length(task_of(await tasks.read(params.id)), params)

    @validate_request_params
    async def on_list_tasks(self, params: ListTasksRequest, context: ServerCallContext) -> ListTasksResponse:
        await _check_status(context.state["request"])
        with _tasks_of(context) as tasks:
            return await list_tasks(tasks, params)

    @validate_request_params
    async def on_cancel_task(self, params: CancelTaskRequest, context: ServerCallContext) -> Task:
        with _tasks_of(context) as tasks:
            turns = await tasks.read(params.id)
            if turns[-1].state in TERMINAL_TASK_STATES:
                raise TaskNotCancelableError("the task has ended already")
            await tasks.cancel(turns)
            turns = await tasks.read(params.id)
            if turns[-1].state not in (TaskState.TASK_STATE_CANCELED, TaskState.TASK_STATE_WORKING):
                raise TaskNotCancelableError("the task moved on before it could be cancelled; get it again")
            return task_of(turns)

    async def on_get_extended_agent_card(self, params: object, context: ServerCallContext) -> NoReturn:
        raise UnsupportedOperationError("there is no extended card")

    async def _no_push(self, params: object, context: ServerCallContext) -> NoReturn:
        """The bus calls no address that a message names."""
        raise PushNotificationNotSupportedError

    on_create_task_push_notification_config = _no_push
    on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = _no_push
    on_delete_task_push_notification_config = _no_push


async def _send(tasks: Tasks, params: SendMessageRequest) -> list[Turn]:
    """Publish the message, and give its task's turns, of which it is the last."""
    message = params.message
    validate_history_length(params.configuration)
    if params.configuration.HasField("task_push_notification_config"):
        raise PushNotificationNotSupportedError
    if not all(part.WhichOneof("content") for part in message.parts):
        raise InvalidParamsError("a part is empty; give each its `text`, `data`, `raw` or `url`")
    earlier = await tasks.read(message.task_id) if message.task_id else []
    if earlier and message.context_id not in ("", earlier[-1].context_id):
        raise InvalidParamsError("the task belongs to another context; leave `contextId` out")
    if earlier and earlier[-1].state != TaskState.TASK_STATE_INPUT_REQUIRED:
        raise UnsupportedOperationError("the task waits for no input; send its `contextId` and no `taskId`")
    return [*earlier, await tasks.ask(message, earlier)]


async def _check_status(request: Request) -> None:
    """The SDK drops a state that it does not know, and every task would pass the filter."""
    given = request.query_params if request.method == "GET" else (await request.json()).get("params")
    status = (given or {}).get("status")
    if isinstance(status, str) and status not in _STATES:
        raise InvalidParamsError(f"the status is one of {', '.join(_STATES)}")


async def _updates(tasks: Tasks, turns: list[Turn]) -> AsyncIterator[Event]:
    """The events of the last turn, if it is working. In `turns` it is replaced by how it ended."""
    if turns[-1].state != TaskState.TASK_STATE_WORKING:
        return
    previous = None
    async for news in tasks.follow(turns[-1]):
        if isinstance(news, Turn):
            turns[-1] = news
            yield status_update(news)
            continue
        update = artifact_update(turns[-1], news, previous)
        previous = news
        if update:
            yield update
