"""Every `python` and `console` block of the manual runs, page by page, on a real bus."""

import ast
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sembus._cli.root import build
from sembus_core.settings import Settings
from sembus_embedder.settings import EmbedderSettings
from tests.support.stack import Stack

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("docs")) as stack:
        yield stack


def run_console(block, env):
    """One shell for the block. What follows a command must be in its output; `...` stands for the rest."""
    steps = [step.splitlines() for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]
    script = "".join(f"{command}\necho '<<<'\n" for command, *_ in steps)
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for (command, *expected), output in zip(steps, done.stdout.split("<<<"), strict=False):
        assert all(line.removeprefix("... ").removesuffix(" ...") in output for line in expected), (
            f"$ {command}\n{output}"
        )


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```(python|console)", page.read_text())],
    ids=lambda page: page.stem,
)
async def test_the_snippets_run(own, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".venv").symlink_to(sys.prefix)
    monkeypatch.setenv("SEMBUS_URL", own.url)
    env = own.client_env(page.stem) | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    async with own.bus(page.stem) as bus:
        names = {"bus": bus}
        for language, title, block in BLOCK.findall(page.read_text()):
            if title:
                Path(title).write_text(block)
            elif language == "console":
                run_console(block.replace("http://127.0.0.1:8470", own.http_url()), env | {"no_proxy": "*"})
            elif language == "python":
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


def test_the_reference_names_every_command_and_setting():
    reference = (ROOT / "docs" / "reference.md").read_text()
    settings = [name.upper() for each in (Settings, EmbedderSettings) for name in each.model_fields]
    assert [name for name in [*build().commands, *settings] if f"`{name}`" not in reference] == []
