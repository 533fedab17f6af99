"""No container engine runs in the tests, so each service starts as a process, the way the file says."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from sembus._local.probes import service_problem
from tests.support.cli import environment, sembus
from tests.support.stack import SERVICES, free_port, http_get, wait_until

ROOT = Path(__file__).parents[2]


def containers(path):
    found = {}
    for name, own in yaml.safe_load(path.read_text())["services"].items():
        extends = own["extends"]
        base = yaml.safe_load((path.parent / extends["file"]).read_text())["services"][extends["service"]]
        found[name] = base | own | {"environment": base.get("environment", {}) | own.get("environment", {})}
    return found


@pytest.mark.parametrize("file", ["compose.yaml", "deploy/compose.cluster.yaml"])
def test_services_run_as_no_root_and_publish_on_loopback_only(file):
    found = containers(ROOT / file)
    assert [found[name]["command"] for name in SERVICES] == [["sembus", "serve", name] for name in SERVICES]
    assert all(found[name]["user"] == "10001:10001" for name in SERVICES)
    assert all(port.startswith("127.0.0.1:") for each in found.values() for port in each.get("ports", []))


def test_each_service_starts_and_passes_its_probe_as_compose_gives_them(nats_stack, provider, tmp_path):
    with ExitStack() as running:
        probes = []
        for name in SERVICES:
            container, port = containers(ROOT / "compose.yaml")[name], str(free_port())
            # What a container has to itself stands here for something on this machine.
            local = {
                "nats://nats:4222": nats_stack.url,
                "/data": str(tmp_path),
                "0.0.0.0": "127.0.0.1",
                "8470": port,
            }
            env = {key: local.get(value, value) for key, value in container["environment"].items() if value}
            env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.defpath}", **env}
            env |= {"SEMBUS_EMBEDDING_URL": provider.url, "SEMBUS_EMBEDDING_MODEL": "m"}  # as from .env
            process = running.enter_context(subprocess.Popen(container["command"], env=env))
            running.callback(process.terminate)
            probes.append(
                ([part.replace("8470", port) for part in container["healthcheck"]["test"][1:]], env)
            )
        for command, env in probes:
            wait_until(lambda e=env: service_problem(int(e["SEMBUS_SERVICE_PORT"])) is None, 240)
            subprocess.run(command, env=env, check=True)
        sembus("status", url=nats_stack.url)


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_a_dead_service_raises_an_alert():
    subprocess.run(["promtool", "test", "rules", Path(__file__).with_name("alerts_test.yaml")], check=True)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
@pytest.mark.parametrize("file", ["compose.yaml", "deploy/compose.cluster.yaml"])
def test_settings_reach_the_services_from_the_top_env_file_and_from_the_shell(file, tmp_path):
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    shutil.copy(ROOT / "compose.yaml", tmp_path)
    (tmp_path / ".env").write_text("SEMBUS_HTTP_TOKENS=a:b\nSEMBUS_USER=file\nSEMBUS_HISTORY_MAX_AGE=3d\n")
    command = ["docker-compose", "--file", tmp_path / file, "config"]
    config = subprocess.check_output(command, env=environment(SEMBUS_USER="shell"))
    env = yaml.safe_load(config)["services"]["gateway"]["environment"]
    assert [env[f"SEMBUS_{name}"] for name in ("HTTP_TOKENS", "USER", "HISTORY_MAX_AGE")] == [
        "a:b",
        "shell",
        "3d",
    ]


def test_every_pod_asks_for_resources_and_every_service_that_is_named_exists():
    folder = ROOT / "deploy" / "kubernetes"
    found = [
        each
        for name in ("nats", "services")
        for each in yaml.safe_load_all((folder / f"{name}.yaml").read_text())
    ]
    services = {each["metadata"]["name"] for each in found if each["kind"] == "Service"}
    for each in found:
        if each["kind"] == "StatefulSet":
            assert (
                each["spec"]["serviceName"] in services and each["spec"]["podManagementPolicy"] == "Parallel"
            )
        if pod := each["spec"].get("template"):
            assert pod["spec"]["containers"][0]["resources"]["requests"].keys() == {"cpu", "memory"}


def test_every_metric_that_an_alert_reads_is_exported(stack):
    [group] = yaml.safe_load((ROOT / "deploy" / "alerts.yaml").read_text())["groups"]
    wanted = {name for rule in group["rules"] for name in re.findall(r"sembus_\w+", rule["expr"])}
    pages = "".join(http_get(f"{stack.http_url(service)}/metrics") for service in SERVICES)
    assert wanted <= set(re.findall(r"^sembus_\w+", pages, re.MULTILINE))
