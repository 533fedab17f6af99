"""Serve a group as its judge, and write examples for its members."""

import asyncio
from collections.abc import Callable
from typing import Any

from sembus._client.bus import Bus
from sembus._judge import prompts
from sembus._judge.chat import ChatModel, NoCompletion
from sembus_core.errors import Forbidden, InvalidInput, SembusError
from sembus_core.protocol.groups import Choice, GroupInfo, GroupMember
from sembus_core.protocol.teaching import TAUGHT, TEACH_MANY, Owned, TeachManyRequest, TextTeaching

_WRITING_SECONDS = 300
_WRITING_TEMPERATURE = 0.8

Say = Callable[[str], None]


class ModelJudge:
    def __init__(self, bus: Bus, group: GroupInfo, model: ChatModel, warn: Say) -> None:
        self._bus = bus
        self._group = group
        self._model = model
        self._warn = warn
        self._failed: asyncio.Future[SembusError] = asyncio.get_running_loop().create_future()

    async def write_examples(self, member: GroupMember, count: int) -> int:
        """Teach a member examples from its description, up to `count` with those of earlier runs.

        Returns:
            How many were added.
        """
        session = self._bus._session
        owned = {"name": member.name, "owner": member.agent}
        taught = (await session.call(TAUGHT, Owned(**owned))).teachings
        count -= sum(each.by_model and not each.from_artifact for each in taught)
        if count <= 0:
            return 0
        prompt = prompts.writing(member, count)
        answer = await self._model.complete(
            *prompt, temperature=_WRITING_TEMPERATURE, timeout=_WRITING_SECONDS
        )
        teachings = [TextTeaching(text=text, by_model=True) for text in prompts.examples_in(answer, count)]
        await session.call(TEACH_MANY, TeachManyRequest.checked(**owned, teachings=teachings))
        return len(teachings)

    async def appoint(self, name: str, concurrency: int) -> None:
        """Subscribe under a name, and make that subscription the group's judge."""
        bus = self._bus
        group = self._group
        bus.consumes(Choice, name=name, concurrency=concurrency, max_attempts=1)(self._answer)
        address = name if bus.agent == group.creator else f"{bus.agent}/{name}"
        if group.judge == address:
            return
        try:
            await bus.configure_group(group.name, judge=f"{bus.agent}/{name}")
        except Forbidden:
            raise Forbidden(
                f"only {group.creator} or an operator names the group's judge; have them run "
                f"`sembus configure-group {group.name} --judge {address}`, and then run this again"
            ) from None

    async def serve(self) -> None:
        """Until it is stopped, or the model's key, address or name proves wrong."""
        running = asyncio.create_task(self._bus.run())
        ends: list[asyncio.Future[Any]] = [running, self._failed]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            running.cancel()
        if self._failed.done():
            raise self._failed.result()
        running.result()

    async def _answer(self, choice: Choice) -> str | dict[str, str] | None:
        """An answer without a name lets the group's own choice stand at once."""
        try:
            said = await self._model.complete(
                *prompts.choosing(choice), temperature=0, timeout=self._group.judge_timeout
            )
        except NoCompletion as error:
            self._warn(f"{error}; the group's own choice stands")
            return {"error": "the model gave no answer"}
        except (Forbidden, InvalidInput) as error:
            if not self._failed.done():
                self._failed.set_result(error)
            return {"error": "the model cannot be asked"}
        chosen = prompts.chosen_in(said, choice)
        if chosen is None:
            self._warn("the model named no candidate; the group's own choice stands")
            return {"error": "the model named no candidate"}
        return None if chosen == prompts.NOBODY else chosen
