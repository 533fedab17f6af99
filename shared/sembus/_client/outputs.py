"""What a handler returned or yielded, as the artifacts to publish."""

from typing import Any

from pydantic import BaseModel

from sembus._client.delivery import ANSWER_TYPE, Delivery, as_answer
from sembus._client.drafts import as_artifact
from sembus_core.errors import InvalidInput
from sembus_core.protocol.artifacts import Artifact, digest
from sembus_core.protocol.groups import CHOICE_TYPE


def outputs_of(result: Any, delivery: Delivery) -> list[Artifact]:
    """A repeated delivery gives the same ids and keys, so it adds nothing."""
    if result is None and delivery.artifact.type == CHOICE_TYPE and delivery._question:
        result = None if delivery._replies else ""  # a judge's None means nobody, and silence does not
    items = list(result) if isinstance(result, list | tuple) else [result]
    has_text = any(isinstance(item, dict | str) for item in items)
    is_streamed = bool(delivery._parts) and not delivery._replies and not delivery._is_over
    if is_streamed and not has_text:
        items = [delivery._sent, *(item for item in items if item is not None)]
    question = delivery._question
    # A turn of a conversation takes an answer also where nobody waits for it.
    answered = question or (delivery._alone if delivery.artifact.thread or delivery._parts else None)
    outputs = []
    for position, item in enumerate(items):
        if item is None:
            continue
        reply_to = question
        if answered and isinstance(item, dict | str):
            item = Artifact.checked(type=ANSWER_TYPE, payload=item)
            reply_to = answered
        elif question:
            item = as_answer(item)
        if not isinstance(item, BaseModel):
            raise InvalidInput(
                f"the handler returned a {type(item).__name__}, which has no type; return a pydantic model, "
                "an Artifact(type=..., payload=...), or None"
            )
        key = digest(f"{delivery.id}.{position}")
        keyed = isinstance(item, Artifact) and item.idempotency_key is not None  # then its id is the key's
        outputs.append(as_artifact(item, id=None if keyed else key, idempotency_key=key, reply_to=reply_to))
    return outputs
