"""What the benchmarks share: their options, the public data, and how figures are printed."""

import argparse
import json
import os
import platform
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def options(description):
    """A parser with the options that every benchmark takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=_folder, default=str(ROOT.parent / "shared" / "data"), help="public data"
    )
    parser.add_argument("--repeats", type=int, default=3, help="runs of which a timed figure is the median")
    return parser


def _folder(path):
    if not Path(path).is_dir():
        raise argparse.ArgumentTypeError(f"{path} is not a folder; name the one with the public data sets")
    return Path(path).resolve()


def read_jsonl(path):
    with Path(path).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def pool_texts(data):
    """The 114,161 distinct short texts of pool-sgd, in their shuffled order."""
    return [row["text"] for path in sorted((data / "pool-sgd").glob("*.jsonl")) for row in read_jsonl(path)]


def hardware():
    cpuinfo = Path("/proc/cpuinfo")
    cpuinfo_text = cpuinfo.read_text() if cpuinfo.exists() else ""
    found = re.search(r"model name\s*: (.*)", cpuinfo_text)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    processor = found[1] if found else platform.machine()
    vnni = "with" if "vnni" in cpuinfo_text else "without"
    return f"{cores} cores of {processor} {vnni} VNNI, {memory:.0f} GiB, Python {platform.python_version()}"


def print_table(title, header, rows):
    """As Markdown, ready for the docs."""
    cells = [[_cell(value) for value in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)
    print(f"\n{title}\n", *lines, sep="\n", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
