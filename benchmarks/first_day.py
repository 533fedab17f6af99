"""Routing as a new user meets it, through the running services and on test rows.

From descriptions alone, in another language, with two requests in a message, beside a denied topic, and among
a ticket's other fields. The last three kinds of message are synthetic, made from public rows.
"""

import asyncio
import random
import re
import statistics
import tempfile

from benchmarks.common import hardware, options, print_table, read_jsonl
from benchmarks.teaching import NOBODY, Trial, accuracy, examples_of, rows_of, words
from sembus_embedder.settings import DEFAULT_COMPANION
from tests.support.stack import Stack

JOINERS = (" and ", ". ", ", and also ", ". Also, ", " and then ", "? ", "; ")
# Model-written. The rules for denials were developed on the first list and others like it; the second was
# written afterwards, and the rules were not changed for it.
DENIALS = {
    "development wordings": (
        "This is not about {topic}. {request}",
        "{request}. It has nothing to do with {topic}.",
        "I'm not asking about {topic}, {request}",
        "No, not {topic}. {request}",
        "Never mind {topic}; {request}",
        "{request}, and this isn't a {topic} question",
        "I don't need {topic}. {request}",
        "Just so you know, {topic} is not the issue. {request}",
        "{request} (unrelated to {topic})",
        "Please don't send me to {topic} again. {request}",
        "I have no problem with {topic}, but {request}",
        "{topic} is fine. {request}",
    ),
    "test wordings": (
        "Please note I'm not enquiring about {topic}. {request}",
        "{request}. This has no relation to {topic}.",
        "not a {topic} problem btw, {request}",
        "Disregard {topic} for now. {request}",
        "{request}. {topic} doesn't come into it.",
        "I don't require assistance with {topic}. {request}",
        "It is definitely not about {topic}: {request}",
        "{request}. I am not here for {topic}.",
        "My query doesn't have to do with {topic}. {request}",
        "Unlike last time, I have no issue with {topic}. {request}",
        "{request} - no need to look at {topic}",
        "I don't mean to ask about {topic}, {request}",
    ),
}


async def descriptions(stack, args):
    agents = read_jsonl(args.data / "metatool" / "agents.jsonl")
    test = rows_of(args.data, "metatool", "test")
    async with Trial(stack) as trial:
        traffic = [text for text, _ in rows_of(args.data, "metatool", "train")]
        await trial.bus.publish_many(traffic, type=trial.name)
        for agent in agents:
            await trial.subscribe(re.sub(r"\W", "", agent["label"]), description=agent["description"])
        # The test rows are published only after `learn`, so it never sees them.
        await trial.bus.learn(trial.name)
        learned = accuracy(test, await trial.decide(test))
        await trial.bus.unlearn(trial.name)
        alone = accuracy(test, await trial.decide(test))
    print_table("MetaTool, 199 descriptions", ["Alone", "After learn"], [[alone, learned]])


async def languages(stack, args):
    table = []
    for given in args.examples:
        async with Trial(stack) as trial:
            await trial.declare(examples_of(rows_of(args.data, "massive", f"{given}-train_10")), named=False)
            for written in ("en", "es"):
                test = rows_of(args.data, "massive", f"{written}-test")
                decisions = await trial.decide(test)
                refused = statistics.fmean(not names for names in decisions)
                loaded = "companion_loaded" in stack.logs("embedder")
                table.append([given, written, accuracy(test, decisions), refused, str(loaded)])
    print_table("MASSIVE", ["Examples", "Messages", "Accuracy", "Refused", "Companion loaded"], table)


async def winners(stack, args):
    draw, test = random.Random(0), _in_scope(args)
    singles, pairs = draw.sample(test, 1500), []
    while len(pairs) < len(singles):
        (first, one), (second, other) = draw.sample(test, 2)
        if one != other:
            pairs.append((first.rstrip(".?") + draw.choice(JOINERS) + second, {one, other}))
    async with Trial(stack) as trial:
        await trial.declare(examples_of(rows_of(args.data, "clinc150", "train_10")))
        plain = accuracy(singles, await trial.decide(singles))
        await trial.bus.configure_group(trial.name, winners=2)
        single = accuracy(singles, await trial.decide(singles))
        routed = zip(pairs, await trial.decide(pairs), strict=True)
        double = statistics.fmean(names == labels for (_, labels), names in routed)
    print_table(
        "CLINC150: exactly the right members",
        ["One request, winners=1", "One request, winners=2", "Two requests", "Half of each"],
        [[plain, single, double, (single + double) / 2]],
    )


async def denials(stack, args):
    draw = random.Random(0)
    test, examples = (
        draw.sample(_in_scope(args), 1500),
        examples_of(rows_of(args.data, "clinc150", "train_10")),
    )
    denied = [draw.choice([name for name in examples if name != label]) for _, label in test]
    async with Trial(stack) as trial:
        await trial.declare(examples)
        table = [["plain", accuracy(test, await trial.decide(test)), ""]]
        for name, wordings in DENIALS.items():
            rows = [
                (draw.choice(wordings).format(request=text, topic=words(topic)), label)
                for (text, label), topic in zip(test, denied, strict=True)
            ]
            decisions = await trial.decide(rows)
            attracted = statistics.fmean(
                topic in names for topic, names in zip(denied, decisions, strict=True)
            )
            table.append([name, accuracy(rows, decisions), attracted])
    print_table("CLINC150 beside a denied topic", ["Messages", "Accuracy", "To the denied topic"], table)


async def tickets(stack, args):
    draw, test = random.Random(0), rows_of(args.data, "banking77", "test")
    rows = [(_ticket(text, draw), label) for text, label in test]
    async with Trial(stack) as trial:
        await trial.declare(examples_of(rows_of(args.data, "banking77", "train_10")))
        figures = [accuracy(each, await trial.decide(each)) for each in (test, rows)]
    print_table("BANKING77", ["Plain", "Among a ticket's other fields"], [figures])


def _in_scope(args):
    return [row for row in rows_of(args.data, "clinc150", "test") if row[1] != NOBODY]


def _ticket(text, draw):
    name = draw.choice(["Ann Lee", "Maria van Dijk", "Tunde Okafor"])
    return {
        "number": f"TCK-{draw.randrange(10**6)}",
        "requester": {"name": name, "mail": f"{name.split()[0].lower()}@example.com"},
        "deliver": f"{draw.randrange(200)} {draw.choice(['High Street, Leeds', 'Bank Road, Cork'])}",
        "plan": draw.choice(["free", "Premium Card", "business plus"]),
        "via": draw.choice(["email", "app", "phone"]),
        draw.choice(["body", "wrote", "complaint"]): text,
        "opened": f"2026-05-{draw.randrange(10, 29)}T10:15:00Z",
    }


PARTS = {part.__name__: part for part in (descriptions, winners, denials, tickets, languages)}


def main():
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--examples", nargs="+", default=["en", "es"], help="their languages, for MASSIVE")
    parser.add_argument("--companion", default=DEFAULT_COMPANION, help="the model for other languages")
    args = parser.parse_args()
    print(hardware())
    with (
        tempfile.TemporaryDirectory() as folder,
        Stack(folder, ("router", "embedder"), {"SEMBUS_COMPANION_MODEL": args.companion}) as stack,
    ):
        for name in args.only:
            asyncio.run(PARTS[name](stack, args))


if __name__ == "__main__":
    main()
