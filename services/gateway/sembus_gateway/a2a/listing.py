"""A page of a caller's tasks, the last changed first."""

import asyncio
from typing import NamedTuple

from a2a.types import ListTasksRequest, ListTasksResponse, TaskState
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.errors import InvalidParamsError
from a2a.utils.task import (
    ListTasksCursor,
    apply_history_length,
    decode_list_tasks_cursor,
    encode_list_tasks_cursor,
    validate_history_length,
    validate_page_size,
)
from cachetools import LRUCache

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_gateway.a2a.tasks import Tasks
from sembus_gateway.a2a.turns import status_of, task_of

_READ_AT_ONCE = 32
_CACHED_TURNS = 100_000


class _Summary(NamedTuple):
    timestamp_ns: int
    task_id: str
    state: TaskState


# The order needs the status of every task. An answered turn never changes, so each is read once.
_answered: LRUCache[tuple[int, str], _Summary] = LRUCache(_CACHED_TURNS)


async def list_tasks(tasks: Tasks, request: ListTasksRequest) -> ListTasksResponse:
    validate_history_length(request)
    size = request.page_size if request.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
    validate_page_size(size)
    cursor = decode_list_tasks_cursor(request.page_token) if request.page_token else None
    if request.page_token and cursor is None:
        raise InvalidParamsError("the page token is not from this agent; send a page's `nextPageToken`")

    summaries = await _summaries(tasks, request.context_id)
    wanted = sorted((each for each in summaries if _is_wanted(each, request)), reverse=True)
    left = wanted
    if cursor:
        left = [each for each in wanted if each[:2] < (cursor.timestamp_ns or 0, cursor.task_id)]

    page = ListTasksResponse(page_size=size, total_size=len(wanted))
    read = await asyncio.gather(*(tasks.turns_of(each.task_id) for each in left[:size]))
    for turns in filter(None, read):  # a task whose first question is forgotten has no turns
        page.tasks.append(apply_history_length(task_of(turns), request))
    if len(left) > size:
        last = left[size - 1]
        page.next_page_token = encode_list_tasks_cursor(ListTasksCursor(last.timestamp_ns, last.task_id))
    return page


def _is_wanted(summary: _Summary, request: ListTasksRequest) -> bool:
    if request.status and summary.state != request.status:
        return False
    return summary.timestamp_ns >= request.status_timestamp_after.ToNanoseconds()


async def _summaries(tasks: Tasks, context_id: str) -> list[_Summary]:
    summaries: list[_Summary] = []
    unread: list[StoredArtifact] = []

    async def read_unread() -> None:
        summaries.extend(await asyncio.gather(*(_summary(tasks, question) for question in unread)))
        unread.clear()

    async for question in tasks.last_questions(context_id):
        known = _answered.get((question.revision, question.id))
        if known:
            summaries.append(known)
        else:
            unread.append(question)
        if len(unread) == _READ_AT_ONCE:
            await read_unread()
    await read_unread()
    return summaries


async def _summary(tasks: Tasks, question: StoredArtifact) -> _Summary:
    turn = await tasks.turn_of(question)
    summary = _Summary(status_of(turn).timestamp.ToNanoseconds(), turn.task_id, turn.state)
    if turn.answer:
        _answered[question.revision, question.id] = summary
    return summary
