"""Real GitHub issues (NLBSE'24) to groups of three, against the peers and another commit."""

from statistics import fmean

from benchmarks.common import hardware, options, print_table, read_jsonl
from benchmarks.peers import run_peer
from benchmarks.revisions import RELEASE, WORKING_TREE, side

# Flock takes no examples, so each of its agents gets a phrase.
PHRASES = {"bug": "a bug report", "feature": "a feature request", "question": "a question"}


def text_of(row):
    return f"{row['title']}\n{row['body']}"


def groups_in(data, every):
    """For each repository: its members' examples, and its test rows."""
    train, test = (read_jsonl(data / "nlbse24" / f"{split}.jsonl") for split in ("train", "test"))
    for repo in sorted({row["repo"] for row in train}):
        own = [row for row in train if row["repo"] == repo]
        examples = {label: [text_of(row) for row in own if row["label"] == label] for label in PHRASES}
        yield examples, [row for row in test if row["repo"] == repo][::every]


def through_sembus(bus, examples, rows):
    bus.subscribe([{"examples": examples[label], "group": "triage"} for label in PHRASES])
    bus.run([f"to fit the group: {rows[0]['title']}"])
    run = bus.run([{"title": row["title"], "body": row["body"]} for row in rows])
    chosen = [[list(PHRASES)[int(name[1:])] for name in names] for names in run["takers"]]
    return {"routed": len(rows) / run["routed_rate"], "indexed": len(rows) / run["rate"], "chosen": chosen}


def through_peers(groups):
    texts = [[text_of(row) for row in rows] for _, rows in groups]
    runs = [{"routes": examples, "texts": own} for (examples, _), own in zip(groups, texts, strict=True)]
    return {
        "Flock": run_peer("routing_flock", named=[{"phrases": PHRASES, "texts": own} for own in texts])[
            "named"
        ],
        "semantic-router": run_peer("routing_semantic_router", taught=runs)["taught"],
    }


def main():
    parser = options(__doc__)
    parser.add_argument("--revisions", nargs="+", default=[WORKING_TREE, RELEASE])
    parser.add_argument("--every", type=int, default=3, help="take one test row in so many")
    parser.add_argument("--no-peers", action="store_true")
    given = parser.parse_args()
    print(hardware(), flush=True)
    groups, results = list(groups_in(given.data, given.every)), {}
    for revision in given.revisions:
        with side(revision, "benchmarks.versus", "side", "{}") as bus:
            results["now" if revision == WORKING_TREE else revision] = [
                through_sembus(bus, *g) for g in groups
            ]
    if not given.no_peers:
        results |= through_peers(groups)
    labels = [row["label"] for _, rows in groups for row in rows]
    table = []
    for name, runs in results.items():
        rates = [
            len(labels) / sum(run[key] for run in runs) if key in runs[0] else ""
            for key in ("routed", "indexed")
        ]
        chosen = [names for run in runs for names in run["chosen"]]
        table.append(
            [name, *rates, fmean(names == [label] for names, label in zip(chosen, labels, strict=True))]
        )
    header = ["", "Delivered and acknowledged", "Also indexed", "Accuracy"]
    print_table(f"Issues a second, of {len(labels):,}", header, table)


if __name__ == "__main__":
    main()
