"""The gateway as it is deployed: behind nginx with TLS, set up as the manual says, and on three servers."""

import json
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.stack import Stack, free_port, http_get, wait_until

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
MANUAL = (Path(__file__).parents[2] / "docs" / "http.md").read_text()

pytestmark = pytest.mark.skipif(not (NGINX and shutil.which("openssl")), reason="needs nginx and openssl")


@contextmanager
def proxied(stack, folder, headers, read_timeout="90s"):
    """A client that reaches the gateway through nginx."""
    port = free_port()
    certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(f"{certificate} {files}".split(), cwd=folder, check=True, capture_output=True)
    server = re.search(r"```nginx\n(.*?)```", MANUAL, re.DOTALL)[1]
    ours = {"443": f"127.0.0.1:{port}", "90s": read_timeout, "/etc/sembus": str(folder)}
    ours["http://127.0.0.1:8470"] = stack.http_url()
    server = re.sub("|".join(ours), lambda found: ours[found[0]], server)
    spools = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = (
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {spools} {server} }}"
    )
    (folder / "nginx.conf").write_text(config)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            wait_until(listens)
            trust = ssl.create_default_context(cafile=folder / "cert.pem")
            address = f"https://127.0.0.1:{port}"
            options = {"headers": {**headers, "Origin": address}, "timeout": 60, "trust_env": False}
            with httpx.Client(base_url=f"{address}/v1", verify=trust, **options) as client:
                yield client
        finally:
            nginx.terminate()


def next_delivery(lines):
    return json.loads(next(line for line in lines if line.startswith("data: "))[6:])


def pending(http):
    return http.get("/subscriptions").json()["subscriptions"][0]["pending"]


def follows_the_consumer(stack, server):
    """Until a server does, the loss of another one leaves the consumer without a majority."""
    accounts = json.loads(http_get(f"{stack.http_url(server)}/jsz?consumers=true")).get("account_details", [])
    streams = [stream for account in accounts for stream in account.get("stream_detail", [])]
    consumers = [each for stream in streams for each in stream.get("consumer_detail", [])]
    return any(each["name"] == "s" and each.get("cluster", {}).get("leader") for each in consumers)


def test_requests_and_the_event_stream_pass_through_at_once(stack, tmp_path, kind):
    with proxied(stack, tmp_path, {"Sembus-Agent": kind}) as http:
        http.post("/subscriptions", json={"name": "s", "type": kind}).raise_for_status()
        with http.stream("GET", "/subscriptions/s/stream", timeout=20) as response:
            lines = response.iter_lines()
            for text in ("first", "second"):  # each far smaller than nginx's buffer
                http.post("/publish", json={"type": kind, "payload": text}).raise_for_status()
                delivery = next_delivery(lines)
                assert delivery["artifact"]["payload"] == {"text": text}
                http.post("/subscriptions/s/ack", json={"acks": [delivery["ack"]]})
        wait_until(lambda: pending(http) == 0)
        too_large = http.post("/publish", json={"type": kind, "payload": "x" * 2_000_000})
        assert too_large.json()["code"] == "too_large"  # the bus's answer, and not nginx's page
        assert "<title>sembus" in http.get(http.base_url.copy_with(path="/")).text


@pytest.mark.slow
def test_a_stream_with_an_idle_limit_outlasts_the_proxys_timeout(stack, tmp_path, kind):
    with proxied(stack, tmp_path, {"Sembus-Agent": kind}, read_timeout="8s") as http:
        http.post("/subscriptions", json={"name": "s", "type": kind}).raise_for_status()
        assert http.get("/subscriptions/s/stream?idle=12").text == ": idle\n\n" * 2


@pytest.mark.slow
def test_on_three_servers_the_stream_goes_on_while_each_is_killed(tmp_path):
    env = {"SEMBUS_EMBEDDER": "none", "SEMBUS_HTTP_TOKENS": f"ann:{'a' * 16}"}
    with (
        Stack(tmp_path / "bus", ("router", "gateway"), env, servers=3) as stack,
        proxied(stack, tmp_path, {"Authorization": f"Bearer {'a' * 16}"}) as http,
    ):
        http.post("/subscriptions", json={"name": "s", "type": "T", "ack_wait": 2}).raise_for_status()
        with http.stream("GET", "/subscriptions/s/stream?ack=true") as response:
            lines = response.iter_lines()
            for server in stack.servers:
                wait_until(lambda: all(follows_the_consumer(stack, each) for each in stack.servers))
                stack.kill(server)
                http.post("/publish", json={"type": "T", "id": server, "payload": "x"}).raise_for_status()
                while next_delivery(lines)["artifact"]["id"] != server:
                    pass  # a repeat, whose acknowledgement died with the server
                stack.start(server)
