"""A conversation from the terminal, and the example that holds one."""

import asyncio
import subprocess
import sys
from pathlib import Path

from tests.client.running import running

EXAMPLE = Path(__file__).parents[2] / "examples/front_desk.py"


def test_the_front_desk_keeps_each_turn_with_the_right_agent(stack):
    done = subprocess.run([sys.executable, EXAMPLE], env=stack.client_env(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[1::2] == [
        "billing: I see two charges. Which one is wrong?",
        "billing: I have refunded the second one.",
        "shipping: What is the order's number?",
        "shipping: Order 4711 arrives tomorrow.",
        "accounts: I have sent you a link to choose a new password.",
    ]


async def test_chat_answers_each_line_and_the_thread_can_be_read_back(stack, bus, kind, unique):
    group = unique("desk")

    @bus.consumes(kind, group=group, description="Refunds, invoices and charges")
    async def billing(message: dict):
        yield "About "
        yield message["text"]

    async with running(bus):
        await bus.settle()
        lines = "I was charged twice\n\nthe second one\n"
        chat = await asyncio.to_thread(stack.cli, "chat", group, "--thread", "t", input=lines, agent="ann")
        thread = await asyncio.to_thread(stack.cli, "thread", "t", agent="ann")
        asked = await asyncio.to_thread(stack.cli, "ask", "my invoice", "--to", group)
    assert (asked.stdout, asked.stderr) == ("About my invoice\n", f"Answered by {bus.agent}/billing.\n")
    assert chat.stdout.splitlines() == ["billing: About I was charged twice", "billing: About the second one"]
    assert thread.stdout.count("the second one") == 2
