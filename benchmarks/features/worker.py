"""The agent that answers the benchmark's questions, in a process of its own."""

import asyncio

from sembus import Bus

GROUP = "desk"
QUESTION_TYPE = "Inquiry"


def question(words, topic):
    return f"{words} words on this: {topic}"


async def work():
    async with Bus(agent="worker") as bus:

        @bus.consumes(QUESTION_TYPE, group=GROUP, description="Some words on a topic", semantic_threshold=0)
        async def writer(inquiry: dict):
            for _ in range(int(inquiry["text"].split()[0])):
                yield "word "

        await bus.run()


if __name__ == "__main__":
    asyncio.run(work())
