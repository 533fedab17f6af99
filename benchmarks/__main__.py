"""Run every benchmark, each in a process of its own, or only those named."""

import subprocess
import sys
from pathlib import Path

from benchmarks.common import ROOT, hardware, options


def runnable():
    folder = Path(__file__).parent
    modules = [path for path in folder.glob("[!_]*.py") if '__name__ == "__main__"' in path.read_text()]
    return sorted(
        [path.stem for path in modules] + [path.parent.name for path in folder.glob("*/__main__.py")]
    )


def main():
    parser = options(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(runnable())}")
    given = parser.parse_args()
    if unknown := set(given.names) - set(runnable()):
        parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(runnable())}")
    print(hardware(), flush=True)
    failed = []
    for name in given.names or runnable():
        print(f"\n== {name} ==", flush=True)
        command = ["-m", f"benchmarks.{name}", "--data", str(given.data), "--repeats", str(given.repeats)]
        if subprocess.run([sys.executable, *command], cwd=ROOT).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
