"""Run the benchmarks of routing speed, or those named, or `all`, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

from benchmarks.common import ROOT, hardware, options

ROUTING_SPEED = ["routing", "long_text", "versus"]


def runnable():
    folder = Path(__file__).parent
    modules = [path for path in folder.glob("[!_]*.py") if '__name__ == "__main__"' in path.read_text()]
    return sorted(
        [path.stem for path in modules] + [path.parent.name for path in folder.glob("*/__main__.py")]
    )


def main():
    parser = options(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(runnable())}")
    parser.set_defaults(repeats=None)  # each has its own
    given = parser.parse_args()
    given.names = runnable() if given.names == ["all"] else given.names or ROUTING_SPEED
    if unknown := set(given.names) - set(runnable()):
        parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(runnable())}")
    print(hardware(), flush=True)
    failed = []
    for name in given.names:
        print(f"\n== {name} ==", flush=True)
        command = ["-m", f"benchmarks.{name}", "--data", str(given.data)]
        command += ["--repeats", str(given.repeats)] if given.repeats else []
        if subprocess.run([sys.executable, *command], cwd=ROOT).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
