"""MCP's own suite, less the scenarios that need its sample tools or a capability that is not declared."""

import json
import subprocess

import pytest

from tests.support.node import needs_node, npm_install

SCENARIOS = [
    "server-initialize",
    "server-stateless",
    "ping",
    "tools-list",
    "tools-call-error",
    "resources-list",
    "sep-2164-resource-not-found",
    "prompts-list",
    "dns-rebinding-protection",
    "caching",
    "http-header-validation",
]
NEED_A_SAMPLE_TOOL = {"sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400"}


@pytest.mark.slow
@needs_node(22)
def test_the_gateway_conforms(stack, tmp_path):
    npm_install(tmp_path, "@modelcontextprotocol/conformance@0.2.0-alpha.12")
    suite = [tmp_path / "node_modules/.bin/conformance", "server", "--url", f"{stack.http_url()}/mcp"]
    for scenario in SCENARIOS:
        subprocess.run([*suite, "--scenario", scenario, "-o", tmp_path / scenario], capture_output=True)
        [report] = (tmp_path / scenario).rglob("checks.json")
        checks = json.loads(report.read_text())
        assert any(check["status"] == "SUCCESS" for check in checks), scenario
        assert {check["id"] for check in checks if check["status"] == "FAILURE"} <= NEED_A_SAMPLE_TOOL
