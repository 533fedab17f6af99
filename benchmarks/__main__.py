"""`python -m benchmarks [NAME...] [OPTIONS]` runs benchmarks, by default the table of all features."""

import subprocess
import sys
from itertools import takewhile
from pathlib import Path

from benchmarks.common import ROOT

DEFAULT = "features"


def runnable():
    folder = Path(__file__).parent
    modules = [path.stem for path in folder.glob("[!_]*.py") if '__name__ == "__main__"' in path.read_text()]
    packages = [path.parent.name for path in folder.glob("*/__main__.py")]
    return sorted(modules + packages)


def main():
    names = list(takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
    options = sys.argv[1 + len(names) :]
    for name in names:
        if name not in runnable():
            sys.exit(f"there is no benchmark {name}; choose from {', '.join(runnable())}")
    for name in names or [DEFAULT]:
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options], cwd=ROOT).returncode:
            sys.exit(f"the benchmark {name} failed")


if __name__ == "__main__":
    main()
