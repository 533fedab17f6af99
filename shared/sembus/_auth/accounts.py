"""The accounts section of a NATS configuration.

The services and all streams live in one account. Each agent has an account of its own that imports only
the subjects bearing its name. Publish permissions alone would not do: the server does not check a reply
subject against them, so an agent could have a service write to another agent's subject.
"""

import json
from typing import Any

from sembus._auth.roster import SERVICES_USER, Roster
from sembus_core.protocol.names import DELIVERY_SHARDS, Subjects, inbox_prefix

# The server files streams under their account's name, so a bus keeps its data when it is secured later.
_BUS_ACCOUNT = "SEMBUS"
# Imported, though not allowed: else the server itself answers every agent's lookup with "not enabled".
_ACCOUNT_INFO = "$JS.API.INFO"
_MANY_REPLIES = {"response_type": "stream", "response_threshold": "10m"}


def open_accounts() -> str:
    """Anyone who can reach the server may do anything."""
    bus = {"jetstream": "enabled", "users": [{"user": "anyone"}]}
    return f"accounts: {json.dumps({_BUS_ACCOUNT: bus})}\nno_auth_user: anyone\n"


def secured_accounts(roster: Roster) -> str:
    subjects = Subjects(roster.namespace)
    accounts = {
        _BUS_ACCOUNT: {
            "jetstream": "enabled",
            "users": [{"user": SERVICES_USER, "password": roster.services_password}],
            "exports": [
                *({"service": subject} for subject in _writes(subjects, "*")),
                {"service": subjects.api("*", "*", "*"), **_MANY_REPLIES},
                {"service": "$JS.API.CONSUMER.MSG.NEXT.*.*", **_MANY_REPLIES},
                {"service": "$JS.API.CONSUMER.INFO.*.*"},
                {"service": _ACCOUNT_INFO},
                {"service": "$JS.ACK.>"},
            ],
        }
    }
    for agent, password in sorted(roster.passwords.items()):
        accounts[f"agent-{agent}"] = _agent_account(subjects, agent, password)
    return f"accounts: {json.dumps(accounts)}\n"


def one_account(roster: Roster) -> str:
    """Passwords and permissions for a cluster whose streams lie in the server's default account."""
    subjects = Subjects(roster.namespace)
    users: list[dict[str, Any]] = [{"user": SERVICES_USER, "password": roster.services_password}]
    for agent, password in sorted(roster.passwords.items()):
        users += _agent_account(subjects, agent, password)["users"]
    return f"authorization: {json.dumps({'users': users})}\n"


def _agent_account(subjects: Subjects, agent: str, password: str) -> dict[str, Any]:
    allowed = [*_writes(subjects, agent), subjects.api("*", "*", agent)]
    for shard in range(DELIVERY_SHARDS):
        stream = subjects.delivery_stream(agent, shard)
        # Stock clients look a consumer up before they pull from it.
        allowed += [f"$JS.API.CONSUMER.{operation}.{stream}.*" for operation in ("MSG.NEXT", "INFO")]
        # A server may put a domain and an account before the stream. The lengths keep the two forms apart.
        allowed += [f"$JS.ACK.{stream}.*.*.*.*.*.*", f"$JS.ACK.*.*.{stream}.*.*.*.*.*.>"]
    # The imports are the barrier. The permissions make the server say "no" where it would stay silent.
    permissions = {"publish": {"allow": allowed}, "subscribe": {"allow": [f"{inbox_prefix(agent)}.>"]}}
    return {
        "users": [{"user": agent, "password": password, "permissions": permissions}],
        "imports": [
            {"service": {"account": _BUS_ACCOUNT, "subject": subject}}
            for subject in [*allowed, _ACCOUNT_INFO]
        ],
    }


def _writes(subjects: Subjects, agent: str) -> list[str]:
    return [
        subjects.publish(agent, ">"),
        subjects.stage(agent, "*", ">"),
        subjects.commit(agent, "*"),
        subjects.forget(agent),
    ]
