"""Reading a conversation back."""

from pydantic import Field

from sembus_core.protocol.artifacts import StoredArtifact, ThreadName
from sembus_core.protocol.base import Endpoint, Message, Request
from sembus_core.protocol.names import Name

MAX_THREAD_PAGE = 1_000


class ThreadRequest(Request):
    thread: ThreadName
    owner: Name | None = Field(default=None, description="The agent that named it; by default the caller")
    before: int | None = Field(default=None, ge=1, description="Leave out this revision, and later questions")
    limit: int = Field(default=20, ge=1, le=MAX_THREAD_PAGE, description="How many of the latest")


class Thread(Message):
    artifacts: list[StoredArtifact] = Field(description="Those that the caller may see, oldest first")


THREAD = Endpoint("router", "thread", ThreadRequest, Thread, "Read a thread's messages and answers.")
