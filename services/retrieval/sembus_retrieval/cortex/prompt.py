"""The team's state as a paragraph for a system prompt."""

import json
from collections.abc import Sequence

from sembus_core.cortex import CortexState
from sembus_core.protocol.search import Hit

_QUOTED = 200


def describe(state: CortexState, nearest: Sequence[Hit]) -> str:
    active = [name for name, agent in state.agents.items() if agent.active]
    if not active:
        return f"No agent of the team is active ({len(state.agents)} registered)."
    drifting = [name for name in active if state.agents[name].drifting]
    sentences = [
        f"{len(active)} of {len(state.agents)} agents are active: {', '.join(active)}.",
        f"Their coherence with the team's focus is {state.global_coherence:.2f}, and their resonance with "
        f"each other {state.network_resonance:.2f} (1 means all work on the same thing).",
        f"Drifting from their own recent work: {', '.join(drifting)}." if drifting else "Nobody is drifting.",
    ]
    if nearest:
        quotes = "; ".join(f"{_quoted(hit.passage.text)} ({hit.artifact.producer})" for hit in nearest)
        sentences.append(f"Nearest to that focus: {quotes}.")
    return " ".join(sentences)


def _quoted(text: str) -> str:
    # As a JSON string, so that an artifact's text cannot pass for a part of the prompt.
    line = " ".join(text.split())
    return json.dumps(line if len(line) <= _QUOTED else line[: _QUOTED - 1] + "…", ensure_ascii=False)
