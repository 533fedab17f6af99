"""Questions about the manual, asked through the official MCP client.

The questions are model-labelled, and were written before any tuning. Constants are chosen on `tuning`;
`report` gives the figures. They are about the manual of one commit, so that they stay valid.
"""

import asyncio
import io
import subprocess
import tarfile
import tempfile

from mcp import Client, StdioServerParameters

from benchmarks.common import ROOT, options, print_table, read_jsonl
from benchmarks.load import running
from tests.support.stack import SEMBUS

COMMIT = "4200ea7"


def holds_answer(hit, answers):
    text = " ".join(word for passage in hit["passages"] for word in passage["text"].split())
    return any(answer in text for answer in answers)


async def ask_all(stack, questions):
    server = StdioServerParameters(command=SEMBUS, args=["mcp"], env=stack.client_env("reader"))
    async with Client(server) as client:
        return [
            (await client.call_tool("search", {"query": each["question"]})).structured_content
            for each in questions
        ]


def figures(pairs):
    covered = [(question["answers"], answer) for question, answer in pairs if question["answers"]]
    others = [answer for question, answer in pairs if not question["answers"]]
    right = [
        sum(any(holds_answer(hit, wanted) for hit in answer["hits"][:top]) for wanted, answer in covered)
        for top in (1, 3)
    ]
    return [
        *(
            f"{count} of {len(covered)}"
            for count in (*right, sum(answer["no_match"] for _, answer in covered))
        ),
        f"{sum(answer['no_match'] for answer in others)} of {len(others)}",
    ]


def main():
    parser = options(__doc__)
    parser.add_argument("--misses", action="store_true", help="show those of the set `tuning`")
    given = parser.parse_args()
    questions = read_jsonl(ROOT / "benchmarks" / "manual_questions.jsonl")
    archive = subprocess.check_output(["git", "archive", COMMIT, "README.md", "docs/*.md"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder, running(("router", "embedder", "retrieval")) as stack:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        stack.cli("ingest", folder, "--source", "manual").check_returncode()
        pairs = list(zip(questions, asyncio.run(ask_all(stack, questions)), strict=True))
    rows = [
        [name, *figures([pair for pair in pairs if pair[0]["set"] == name])] for name in ("tuning", "report")
    ]
    header = [
        "Set",
        "Answer in the first hit",
        "In the first three",
        "Covered, yet flagged",
        "Uncovered, flagged",
    ]
    print_table("Questions about the manual", header, rows)
    for question, answer in pairs if given.misses else ():
        first = answer["hits"][:1]
        right = (
            any(holds_answer(hit, question["answers"]) for hit in first)
            if question["answers"]
            else answer["no_match"]
        )
        if question["set"] == "tuning" and not right:
            print(question["question"], [(hit["id"], hit["similarity"]) for hit in first])


if __name__ == "__main__":
    main()
