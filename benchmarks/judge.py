"""What a judge adds on BANKING77, through the running services. The rows' labels stand in for the judge."""

import asyncio
import random
import tempfile

from benchmarks.common import hardware, options, print_table
from benchmarks.teaching import Trial, accuracy, examples_of, rows_of
from sembus import Choice
from tests.support.stack import Stack

AT_ONCE = 250  # messages


async def judged(trial, rows, share, asked):
    """The accuracy on the rows, and the share of them that the judge was asked about."""
    await trial.bus.configure_group(trial.name, judge="judge/referee", judge_share=share)
    before, decisions = len(asked), []
    for start in range(0, len(rows), AT_ONCE):
        decisions += await trial.decide(rows[start : start + AT_ONCE])
    return accuracy(rows, decisions), (len(asked) - before) / len(rows)


async def run(stack, data, *, trained):
    test, train = rows_of(data, "banking77", "test"), rows_of(data, "banking77", "train")
    for rows in (test, train):
        random.Random(0).shuffle(rows)
    labels, asked = {text.strip(): label for text, label in (*train, *test)}, []
    async with Trial(stack) as trial, stack.bus("judge") as judge:

        @judge.consumes(Choice, concurrency=32)
        async def referee(choice: Choice):
            asked.append(choice.text)
            label = labels[choice.text.strip()]
            return label if any(each.subscription == label for each in choice.candidates) else None

        await judge.subscribe("referee", Choice)
        serving = asyncio.create_task(judge.run())
        await trial.declare(examples_of(rows_of(data, "banking77", "train_10")))
        if trained:
            table = [["training rows", 0.2, *await judged(trial, train, 0.2, asked)]]
            table.append(["test rows, after those", 0.1, *await judged(trial, test, 0.1, asked)])
        else:
            table = [["test rows", 0.0, accuracy(test, await trial.decide(test)), 0.0]]
            table.append(["test rows", 0.2, *await judged(trial, test, 0.2, asked)])
        serving.cancel()
    print_table("Names and 10 examples", ["Traffic", "judge_share", "Accuracy", "Asked about"], table)


def main():
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=("new", "trained"), default=["new", "trained"])
    args = parser.parse_args()
    print(hardware())
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder, Stack(folder, ("router", "embedder")) as stack:
            asyncio.run(run(stack, args.data, trained=name == "trained"))


if __name__ == "__main__":
    main()
