"""Triage of bug reports, with a join, a digest, an escalation and a question.

Start a bus with `sembus up`, then run this file. The reports are synthetic.
"""

import asyncio

from pydantic import BaseModel

from sembus import Batch, Bus, Join, NoMatch


class Bug(BaseModel):
    bug_id: str
    text: str


class Classified(BaseModel):
    bug_id: str
    area: str


class Reproduced(BaseModel):
    bug_id: str
    steps: str


class Triaged(BaseModel):
    bug_id: str
    area: str
    owner: str
    steps: str


BUGS = [
    Bug(bug_id="B-1", text="Uploading a file to the S3 bucket fails with a timeout"),
    Bug(bug_id="B-2", text="Data loss: the files in my bucket were deleted after the sync"),
    Bug(bug_id="B-3", text="The save button is hidden behind the menu on small screens"),
]
AREAS = {
    "storage": ["a file upload fails", "files are missing from the bucket", "the S3 sync is slow"],
    "interface": ["a button does not work", "the menu is unreadable", "the layout breaks on a phone"],
}


def classify(bus: Bus, area: str) -> None:
    @bus.consumes(Bug, name=area, group="areas", examples=AREAS[area])
    async def classified(bug: Bug) -> Classified:
        return Classified(bug_id=bug.bug_id, area=area)


def reproduce(bus: Bus) -> None:
    @bus.consumes(Bug)
    async def reproduced(bug: Bug) -> Reproduced:
        return Reproduced(bug_id=bug.bug_id, steps=f"follow the report: {bug.text}")

    @bus.consumes("Question", semantic_match="who owns storage")
    async def storage_owner(question: dict) -> str:
        return "the storage team"


def triage(bus: Bus, reports: asyncio.Queue[str]) -> None:
    @bus.consumes([Classified, Reproduced], join=Join(by="bug_id", within=3600))
    async def merge(classified: Classified, reproduced: Reproduced) -> Triaged:
        try:
            owner = (await bus.ask(f"Who maintains the {classified.area} code?")).payload["text"]
        except NoMatch:
            owner = "nobody yet"
        return Triaged(**classified.model_dump(), owner=owner, steps=reproduced.steps)

    @bus.consumes(Triaged, batch=Batch(size=len(BUGS), wait=60))
    async def digest(bugs: list[Triaged]) -> None:
        lines = sorted(f"{bug.bug_id} ({bug.area}) goes to {bug.owner}" for bug in bugs)
        await reports.put(f"digest: {'; '.join(lines)}")

    @bus.consumes("Escalation")
    async def leads(bug: Bug) -> None:
        await reports.put(f"escalated: nobody on call took {bug.bug_id} in time")


async def main() -> None:
    reports: asyncio.Queue[str] = asyncio.Queue()
    async with Bus(agent="sorter") as sorter, Bus(agent="tester") as tester, Bus(agent="desk") as desk:
        for area in AREAS:
            classify(sorter, area)
        reproduce(tester)
        triage(desk, reports)
        # Nobody serves this one, so after a second its deliveries go to the leads.
        await desk.subscribe("oncall", Bug, semantic_match="data loss", deadline=1, escalate_to="leads")
        for bus in (sorter, tester):
            await bus.settle()  # which also declares its handlers, so that they miss nothing

        team = asyncio.gather(sorter.run(), tester.run(), desk.run())
        await desk.publish_many(BUGS, text_fields=["text"])
        for _ in ("digest", "escalation"):
            print(await reports.get())
    await team


if __name__ == "__main__":
    asyncio.run(main())
