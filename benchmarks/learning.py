"""Groups on long real text, `learn` and `review`, through the running services and on test rows."""

import asyncio
import itertools
import random
import statistics
import tempfile
import time

from benchmarks.common import ROOT, hardware, options, print_table, read_jsonl
from benchmarks.teaching import NOBODY, Trial, accuracy, examples_of, refused, rows_of
from sembus._client.reviewing import cases
from tests.support.stack import Stack
from tests.support.tickets import EXAMPLES, quoted_requests

ANSWERS = (0, 50, 100, 150, 200, 300)


async def issues(stack, args):
    train, test = (read_jsonl(args.data / "nlbse24" / f"{split}.jsonl") for split in ("train", "test"))
    table = []
    for repo in sorted({row["repo"] for row in train}):
        examples = [(f"{row['title']}\n{row['body']}", row["label"]) for row in train if row["repo"] == repo]
        rows = [
            ({"title": row["title"], "body": row["body"]}, row["label"])
            for row in test
            if row["repo"] == repo
        ]
        async with Trial(stack) as trial:
            await trial.declare(examples_of(examples), named=False)
            decisions = await trial.decide(rows)
        table.append([repo, accuracy(rows, decisions), statistics.fmean(not names for names in decisions)])
    table.append(["mean", *(statistics.fmean(column) for column in list(zip(*table, strict=True))[1:])])
    print_table("NLBSE'24, 100 examples each", ["Repository", "Accuracy", "Refused"], table)


async def quoted(stack, args):
    rows = list(quoted_requests())
    async with Trial(stack) as trial:
        await trial.declare(EXAMPLES, named=False)
        alone = await trial.decide([(request, team) for team, request, _ in rows])
        above = await trial.decide([(mail, team) for team, _, mail in rows])
    same = sum(first == second for first, second in zip(alone, above, strict=True))
    print_table(
        "Synthetic requests above a quoted thread", ["Requests", "Routed as alone"], [[len(rows), same]]
    )


async def learn(stack, args):
    """The test rows are published only after `learn`, so it never sees them."""
    for dataset in args.datasets:
        given, test = rows_of(args.data, dataset, "train_10"), rows_of(args.data, dataset, "test")
        known = {text for text, _ in given}
        traffic = [text for text, _ in rows_of(args.data, dataset, "train") if text not in known]
        async with Trial(stack) as trial:
            await trial.bus.publish_many(traffic, type=trial.name)
            await trial.declare(examples_of(given))
            started = time.perf_counter()
            report = await trial.bus.learn(trial.name)
            seconds = time.perf_counter() - started
            after = await trial.decide(test)
            wrong = [row for row, names in zip(test, after, strict=True) if row[1] not in (*names, NOBODY)]
            corrections = [await trial.correct(*row) for row in wrong[: args.repeats]]
            for text, label in wrong[: args.repeats]:
                await trial.bus.unteach(label, text)
            await trial.bus.unlearn(trial.name)
            before = await trial.decide(test)
        print_table(
            f"{dataset}: learn read {report.rows:,} artifacts in {seconds:.0f} s, "
            f"with the teacher {report.teacher}, and used {report.used:,}; "
            f"a correction then took {statistics.median(corrections):.2f} s",
            ["The name and 10 examples", "Estimate", "Accuracy", "Out of scope refused"],
            [
                ["alone", report.before, accuracy(test, before), refused(test, before)],
                ["after learn", report.after, accuracy(test, after), refused(test, after)],
            ],
        )


async def review(stack, args):
    """The data set's labels stand in for a person, who may name any member."""
    test = rows_of(args.data, "banking77", "test")
    given = rows_of(args.data, "banking77", "train_5")
    pool = dict(
        random.Random(0).sample(sorted(set(rows_of(args.data, "banking77", "train")) - set(given)), 2000)
    )
    answers = {"review": [], "random": [[(pool[text], text, True)] for text in pool][: ANSWERS[-1]]}
    async with Trial(stack) as trial:
        await trial.bus.publish_many(list(pool), type=trial.name)
        await trial.declare(examples_of(given))
        async for case in cases(trial.bus, ANSWERS[-1]):
            await case.answer(label := pool[case.text])
            wrong = [
                each.subscription for each in case.choices if each.matched and each.subscription != label
            ]
            answers["review"].append(
                [(label, case.text, True), *((name, case.text, False) for name in wrong)]
            )
    curves = {}
    # The answers are taught again to a new group, so that `review` never meets a test row.
    for order, teachings in answers.items():
        async with Trial(stack) as trial:
            await trial.declare(examples_of(given))
            curves[order] = []
            for done, count in zip((0, *ANSWERS), ANSWERS, strict=False):
                for name, text, belongs in itertools.chain(*teachings[done:count]):
                    await trial.bus.teach(name, text=text, belongs=belongs)
                curves[order].append(accuracy(test, await trial.decide(test)))
    table = [[order, *curve] for order, curve in curves.items()]
    print_table("BANKING77 from the name and 5 examples: accuracy by answers", ["Order", *ANSWERS], table)
    if args.plot:
        (ROOT / "docs" / "review.svg").write_text(line_chart(curves))


def line_chart(curves):
    low, high = min(map(min, curves.values())), max(map(max, curves.values()))

    def x(count):
        return round(60 + 480 * count / ANSWERS[-1])

    def y(value):
        return round(250 - 200 * (value - low) / (high - low))

    parts = [
        '<text x="16" y="24" font-weight="bold">BANKING77: test accuracy by the number of answers</text>'
    ]
    parts += [f'<text x="{x(count)}" y="276" text-anchor="middle">{count}</text>' for count in ANSWERS]
    for value in (low, (low + high) / 2, high):
        parts.append(f'<path d="M60 {y(value)}h480" stroke="#d0d7de"/>')
        parts.append(f'<text x="52" y="{y(value) + 4}" text-anchor="end">{value:.3f}</text>')
    for (name, curve), colour in zip(curves.items(), ("#1f6feb", "#8c959f"), strict=True):
        points = " ".join(f"{x(count)},{y(value)}" for count, value in zip(ANSWERS, curve, strict=True))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="3"/>')
        parts.append(f'<text x="548" y="{y(curve[-1]) + 4}">{name}</text>')
    size = 'width="620" height="290"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


PARTS = {part.__name__: part for part in (issues, quoted, learn, review)}


def main():
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--datasets", nargs="+", default=["banking77", "clinc150"], help="for learn")
    parser.add_argument("--teacher", help="a larger model that helps learn to label")
    parser.add_argument("--model", help="route with this model instead of the default")
    parser.add_argument("--plot", action="store_true", help="redraw docs/review.svg")
    args = parser.parse_args()
    print(hardware())
    env = {"SEMBUS_TEACHER_MODEL": args.teacher, "SEMBUS_MODEL": args.model}
    env = {name: value for name, value in env.items() if value}
    with (
        tempfile.TemporaryDirectory() as folder,
        Stack(folder, ("router", "embedder"), env) as stack,
    ):
        for name in args.only:
            asyncio.run(PARTS[name](stack, args))


if __name__ == "__main__":
    main()
