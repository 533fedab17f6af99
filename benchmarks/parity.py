"""BANKING77's test rows to its 77 label names, under each engine, against the model asked directly."""

import asyncio

from benchmarks.common import hardware, options, print_table
from benchmarks.load import running
from tests.support.parity import MARGIN, Parity


def main():
    given = options(__doc__).parse_args()
    print(hardware(), flush=True)
    parity, rows = Parity((given.data / "banking77" / "test.jsonl").read_text().splitlines()), []
    for engine in ("sentence-transformers", "ctranslate2"):
        with running(SEMBUS_ENGINE=engine) as stack:
            delivered, seconds = asyncio.run(parity.route(stack))
        apart = parity.differences(delivered)
        figures = [len(apart), int((apart > MARGIN).sum()), float(apart.max(initial=0))]
        rows.append([engine, int(delivered.sum()), len(parity.texts) / seconds, *figures])
    header = ["Engine", "Deliveries", "Artifacts a second", "Pairs that differ", "Beyond 0.02", "Farthest"]
    print_table(f"{parity.scores.size:,} pairs at a threshold of 0.4", header, rows)


if __name__ == "__main__":
    main()
