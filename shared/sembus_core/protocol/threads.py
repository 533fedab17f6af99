"""Reading a conversation back, and the record that moves one."""

from typing import Literal

from pydantic import Field

from sembus_core.protocol.artifacts import StoredArtifact, ThreadName
from sembus_core.protocol.base import Endpoint, Message, Request
from sembus_core.protocol.changes import Whole
from sembus_core.protocol.names import Name

MOVE_TOPIC = "move"
MAX_THREAD_PAGE = 1_000


class ThreadRequest(Request):
    thread: ThreadName
    owner: Name | None = Field(default=None, description="The agent that named it; by default the caller")
    before: int | None = Field(default=None, ge=1, description="Leave out this revision, and later questions")
    limit: int = Field(default=20, ge=1, le=MAX_THREAD_PAGE, description="How many of the latest")


class Thread(Message):
    artifacts: list[StoredArtifact] = Field(description="Those that the caller may see, oldest first")


class ThreadMove(Whole):
    """Stored format: a group's thread goes to this subscription of the agent that the subject names."""

    version: Literal[3] = 3
    group: str
    thread_key: str
    subscription: str


THREAD = Endpoint("router", "thread", ThreadRequest, Thread, "Read a thread's messages and answers.")
