"""What the compose files and the manifests declare. `make test-deploy` runs them."""

import importlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from deploy.trial.namespaces import declared
from sembus_core.settings import EnvSettings
from tests.support.cli import environment, sembus
from tests.support.stack import SERVICES, http_get

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("file", ["compose.yaml", "deploy/compose.cluster.yaml"])
def test_services_run_as_no_root_and_publish_on_loopback_only(file):
    found = declared(ROOT / file)
    assert [found[name]["command"] for name in SERVICES] == [["sembus", "serve", name] for name in SERVICES]
    assert all(found[name]["user"] == "10001:10001" for name in SERVICES)
    assert all(port.startswith("127.0.0.1:") for each in found.values() for port in each.get("ports", []))


def test_every_setting_of_a_service_can_come_from_the_shell():
    for path in ROOT.glob("services/*/sembus_*/**/*.py"):
        if "(EnvSettings)" in path.read_text():
            importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts[2:]))
    settings = {name for kind in EnvSettings.__subclasses__() for name in kind.model_fields}
    settings -= {"agent", "credentials", "http_port", "replicas", "tls_ca", "tls_cert", "tls_key", "token"}
    passed = {*re.findall(r"^(\w+)=\$\{\1:-\}$", (ROOT / "deploy/from-shell.env").read_text(), re.MULTILINE)}
    fixed = declared()["router"]["environment"].keys()
    assert {f"SEMBUS_{name.upper()}" for name in settings} - passed - fixed == set()


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_a_dead_service_raises_an_alert():
    subprocess.run(["promtool", "test", "rules", Path(__file__).with_name("alerts_test.yaml")], check=True)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
@pytest.mark.parametrize("file", ["compose.yaml", "deploy/compose.cluster.yaml"])
def test_settings_reach_the_services_from_the_top_env_file_and_from_the_shell(file, tmp_path):
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    shutil.copy(ROOT / "compose.yaml", tmp_path)
    (tmp_path / ".env").write_text("SEMBUS_HTTP_TOKENS=a:b\nSEMBUS_MODEL=file\nSEMBUS_PASSWORD=an-agents\n")
    command = ["docker-compose", "--file", tmp_path / file, "config"]
    config = subprocess.check_output(command, env=environment(SEMBUS_MODEL="shell", SEMBUS_PASSWORD="too"))
    services = yaml.safe_load(config)["services"]
    env = services["router"]["environment"]
    assert [env[f"SEMBUS_{name}"] for name in ("HTTP_TOKENS", "MODEL", "PASSWORD")] == ["a:b", "shell", ""]
    assert all("secrets" in [each["source"] for each in found["volumes"]] for found in services.values())


@pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not installed")
def test_the_manifests_hold_secrets_a_network_policy_and_time_for_a_download(tmp_path):
    folder = shutil.copytree(ROOT / "deploy", tmp_path / "deploy") / "kubernetes"
    sembus("auth", "--setup", "--data", folder)
    built = subprocess.check_output(["kubectl", "kustomize", folder])
    found = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(built)}
    pods = {
        name: each["spec"]["template"]["spec"]
        for (_, name), each in found.items()
        if "template" in each.get("spec", {})
    }
    assert pods.keys() == {"nats", *SERVICES}
    for pod in pods.values():
        volumes = {each["name"]: each for each in pod["volumes"]}
        assert ("Secret", volumes["auth"]["secret"]["secretName"]) in found
        assert "auth" in [each["name"] for each in pod["containers"][0]["volumeMounts"]]
    assert ("ConfigMap", pods["nats"]["volumes"][0]["configMap"]["name"]) in found
    assert "route-password" in found["Secret", "nats-auth"]["data"]
    probe = pods["embedder"]["containers"][0]["startupProbe"]
    assert probe["httpGet"] == {"path": "/readyz", "port": "http"}
    assert probe["periodSeconds"] * probe["failureThreshold"] >= 1800
    routes, clients = found["NetworkPolicy", "nats"]["spec"]["ingress"]
    assert routes == {"ports": [{"port": 6222}], "from": [{"podSelector": {"matchLabels": {"app": "nats"}}}]}
    assert set(clients["from"][0]["podSelector"]["matchExpressions"][0]["values"]) == set(SERVICES)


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
