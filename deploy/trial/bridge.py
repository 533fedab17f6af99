"""Hosts on a private bridge, each a network namespace."""

import subprocess

_NETWORK = "10.213.0"
DEVICE = "bridge0"
ADDRESS = f"{_NETWORK}.1"  # the caller's own


class Bridge:
    """Use it in a mount and a network namespace of the caller's own, with which all that it makes ends."""

    def __init__(self) -> None:
        self.addresses: dict[str, str] = {}
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)  # where `ip netns` keeps names
        _ip(f"link add {DEVICE} type bridge", f"address add {ADDRESS}/24 dev {DEVICE}")
        _ip(f"link set {DEVICE} up", "link set lo up")

    def host(self, name: str) -> str:
        """Its address. It is made when it is first named: `eth0` inside, and `v-NAME` on the bridge."""
        if name not in self.addresses:
            self.addresses[name] = address = f"{_NETWORK}.{len(self.addresses) + 2}"
            _ip(
                f"netns add {name}",
                f"link add v-{name} type veth peer name eth0 netns {name}",
                f"link set v-{name} master {DEVICE} up",
            )
            _ip(f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up", host=name)
        return self.addresses[name]


def on(host: str | None) -> list[str]:
    """What goes before a command to run it on that host."""
    return ["nsenter", f"--net=/run/netns/{host}"] if host else []


def _ip(*commands: str, host: str | None = None) -> None:
    subprocess.run([*on(host), "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
