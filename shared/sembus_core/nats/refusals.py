"""JetStream's error codes, as the errors that users see."""

from typing import Any

from sembus_core.errors import Conflict, InvalidInput, NotFound, SembusError, StoreFull, TooLarge, Unavailable

FULL = "the store is full"

STORE_FAILED = 10077
_NO_PEERS = 10005
_HEADERS_TOO_LARGE = 10097
_LOG_CLOSED = 10054  # a message is larger than its stream takes, which is how the reserve closes the log
_NO_ROOM = {
    10002,  # the account's resources are used up
    10023,  # insufficient resources
    10028,  # insufficient memory
    10047,  # insufficient storage
    _LOG_CLOSED,
}
_CONFLICTS = {
    10058,  # the stream's name is in use
    10071,  # a lost compare-and-set
    10164,  # the same in a cluster
}
_DELETE_FAILED = {10043, 10057}

# Some codes have several causes, which only these words of the description tell apart.
_WORDS_FOR_NO_ROOM = ("exceeded", "space", "insufficient")
_WORDS_FOR_GONE = ("found", "EOF", "deleted message")


def error_from(reported: dict[str, Any]) -> SembusError:
    code = reported.get("err_code")
    status = reported.get("code")
    description = reported.get("description", "")
    no_room = any(word in description for word in _WORDS_FOR_NO_ROOM)
    if code in _NO_ROOM or (code in (STORE_FAILED, _NO_PEERS) and no_room):
        cause = "only its reserve is left" if code == _LOG_CLOSED else description
        return StoreFull(f"{FULL} ({cause}); give the NATS server more room, or forget artifacts")
    if code == _HEADERS_TOO_LARGE:
        return TooLarge(f"the server refused the message ({description}); send less")
    if code in _CONFLICTS:
        return Conflict(description)
    if code == _NO_PEERS:
        return Unavailable(f"the cluster cannot place a stream ({description}); start every server")
    already_deleted = code in _DELETE_FAILED and any(word in description for word in _WORDS_FOR_GONE)
    if status == 404 or already_deleted:
        return NotFound(description)
    if status == 400:
        return InvalidInput(f"JetStream refused the request: {description}")
    return Unavailable(f"JetStream is unavailable ({description}); see the NATS server's log")
