"""Short texts to one group of BANKING77's 77 intents, side by side with another commit."""

import random

from benchmarks.common import hardware, options
from benchmarks.revisions import RELEASE, WORKING_TREE, side
from benchmarks.teaching import examples_of, rows_of
from benchmarks.versus import WARM_UP, alternate, report

RUN = 1500


def main():
    parser = options(__doc__)
    parser.add_argument("--revision", default=RELEASE)
    parser.set_defaults(repeats=5)
    given = parser.parse_args()
    print(hardware(), flush=True)
    taught = rows_of(given.data, "banking77", "train_10")
    texts = [text for text, _ in sorted(set(rows_of(given.data, "banking77", "train")) - set(taught))]
    random.Random(1).shuffle(texts)
    warm_up, texts = texts[:WARM_UP], texts[WARM_UP:]
    batches = [texts[start : start + RUN] for start in range(0, len(texts) - RUN, RUN)][: given.repeats]
    with (
        side(given.revision, "benchmarks.versus", "side", "{}") as theirs,
        side(WORKING_TREE, "benchmarks.versus", "side", "{}") as ours,
    ):
        sides = {given.revision: theirs, "now": ours}
        for each in sides.values():
            each.subscribe([{"examples": own, "group": "bank"} for own in examples_of(taught).values()])
        alternate(sides, [warm_up])
        report({1: alternate(sides, batches)})


if __name__ == "__main__":
    main()
