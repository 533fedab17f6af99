"""`python -m benchmarks [NAME] [OPTIONS]` runs one benchmark, by default the table of all features."""

import runpy
import sys
from pathlib import Path

DEFAULT = "features"


def runnable():
    folder = Path(__file__).parent
    modules = [path.stem for path in folder.glob("[!_]*.py") if '__name__ == "__main__"' in path.read_text()]
    packages = [path.parent.name for path in folder.glob("*/__main__.py")]
    return sorted(modules + packages)


def main():
    is_named = len(sys.argv) > 1 and not sys.argv[1].startswith("-")
    name = sys.argv.pop(1) if is_named else DEFAULT
    if name not in runnable():
        sys.exit(f"there is no benchmark {name}; choose from {', '.join(runnable())}")
    runpy.run_module(f"benchmarks.{name}", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
