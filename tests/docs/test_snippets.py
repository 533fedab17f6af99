"""Every `python` and `console` block of the manual runs, page by page, on a real bus.

A `text` block right after a `python` block is its output.
"""

import ast
import inspect
import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import PIPE

import pytest

from sembus_core import errors
from sembus_core.settings import Settings
from sembus_embedder.settings import EmbedderSettings
from tests.support.ports import free_port
from tests.support.stack import Stack

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / f"{name}.md" for name in ("README", "CHANGELOG", "CONTRIBUTING")]
PAGES += sorted((ROOT / "docs").glob("*.md"))
TYPED = "you: "
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("docs")) as stack:
        yield stack


def script_of(steps):
    """A job in the background is waited for until it has printed what the page shows. `you:` is typed."""
    for number, (command, *shown) in enumerate(steps):
        typed = [line.removeprefix(TYPED) for line in shown if line.startswith(TYPED)]
        if typed:
            yield f"printf '%s\\n' {shlex.join(typed)} | {command}"
        elif command.endswith(" &") and shown:
            log = f"job-{number}.log"
            yield f"{command.removesuffix('&')} > {log} 2>&1 &"
            yield f"until grep -sqF {shlex.quote(shown[-1])} {log}; do kill -0 $! || break; sleep 0.1; done"
            yield f"cat {log}"
        elif shown and shown[-1].startswith("error: "):
            yield f"if {command} 2>&1; then false; fi"
        else:
            yield command
        yield "echo '<<<'"


def run_console(block, env, jobs):
    """One shell for the block. What follows a command must be in its output; `...` stands for the rest."""
    steps = [step.splitlines() for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]
    command = ["bash", "-e", "-o", "pipefail", "-c", "\n".join(script_of(steps))]
    shell = subprocess.Popen(command, env=env, stdout=PIPE, stderr=PIPE, text=True, start_new_session=True)
    jobs.callback(end_jobs_of, shell)
    out, err = shell.communicate()
    assert shell.returncode == 0, out + err
    for (command, *shown), output in zip(steps, out.split("<<<"), strict=False):
        expected = [line for line in shown if not line.startswith(TYPED)]
        assert all(line.removeprefix("... ").removesuffix(" ...") in output for line in expected), (
            f"$ {command}\n{output}"
        )


def end_jobs_of(shell):
    with suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGKILL)


@pytest.fixture
async def jobs(own):
    """Ends a page's processes, and then its subscriptions, so that the next page meets none of them."""
    with ExitStack() as stack:
        yield stack
    async with own.bus("cleaner") as bus:
        for each in await bus.subscriptions(all_agents=True):
            await bus.unsubscribe(each.name, owner=each.agent)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```(python|console)", page.read_text())],
    ids=lambda page: page.stem,
)
async def test_the_snippets_run(own, page, jobs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path(".venv").symlink_to(sys.prefix)
    Path("examples").symlink_to(ROOT / "examples")
    ports = {"9001": str(free_port()), "9002": str(free_port())}  # of the tutorial's agents
    monkeypatch.setenv("SEMBUS_URL", own.url)
    env = own.client_env(page.stem) | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    async with own.bus(page.stem) as bus:
        names = {"bus": bus}
        text, python_ended_at = page.read_text(), None
        for found in BLOCK.finditer(text):
            language, title, block = found.groups()
            if title:
                Path(title).write_text(block)
            elif language == "console":
                block = re.sub(r"\b900[12]\b", lambda port: ports[port[0]], block)
                block = block.replace("http://127.0.0.1:8470", own.http_url())
                run_console(block, env | {"no_proxy": "*"}, jobs)
            elif language == "text" and python_ended_at and not text[python_ended_at : found.start()].strip():
                printed = capsys.readouterr().out
                assert all(each.strip() in printed for each in re.split(r"\n|\.\.\.", block)), printed
            elif language == "python":
                python_ended_at = found.end()
                capsys.readouterr()
                result = eval(compile(block, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
                if inspect.isawaitable(result):
                    await result


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                anchor
            )


def test_every_page_is_in_the_sites_navigation_and_in_the_readme():
    navigation = str(tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"])
    pages = {str(page.relative_to(ROOT)) for page in PAGES}
    assert set(re.findall(r"[\w/]+\.md", navigation)) == pages
    assert set(re.findall(r"\]\(([\w/]+\.md)", (ROOT / "README.md").read_text())) == pages - {"README.md"}


def test_the_readmes_conversation_is_the_one_that_the_tutorial_runs():
    [shown] = [block for language, _, block in BLOCK.findall(PAGES[0].read_text()) if language == "text"]
    tutorial = (ROOT / "docs" / "tutorial.md").read_text().splitlines()
    assert [line for line in shown.splitlines() if line not in tutorial] == []


def test_each_guarantee_names_a_test_that_exists():
    page = (ROOT / "docs" / "guarantees.md").read_text()
    promises = re.findall(r"^\| (?!Promise).+ \| (.+) \|$", page, re.MULTILINE)
    assert promises
    for cell in promises:
        path, name = cell.strip("`").split("::")
        assert f"def {name}(" in (ROOT / "tests" / path).read_text(), cell


def test_the_reference_names_every_setting_error_and_metric():
    reference = (ROOT / "docs" / "reference.md").read_text()
    names = [name.upper() for each in (Settings, EmbedderSettings) for name in each.model_fields]
    names += [name for name in errors.__all__ if name != "SembusError"]
    for path in [*ROOT.glob("services/**/*.py"), *ROOT.glob("shared/sembus_service/*.py")]:
        names += re.findall(r'(?:Counter|Gauge|Histogram)\(\s*"sembus_(\w+)', path.read_text())
    assert [name for name in names if not re.search(f"`{name}(_total)?`", reference)] == []
