from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from sembus.cortex import AgentState, CortexSettings, LocalCortex, Projections, aggregate, feedback
from sembus.errors import InvalidInput, NotFound

X, Y, Z = np.eye(3)


def unit(vector):
    return vector / np.linalg.norm(vector)


def cortex_of(inputs, **settings):
    cortex = LocalCortex(settings=CortexSettings(**settings))
    for agent, vectors in inputs.items():
        cortex.register(agent)
        for vector in vectors:
            cortex.observe(agent, vector=vector)
    return cortex


def synthetic_team(seed, dimension=96):
    """Four agents around a topic each, and one fed noise. The topics do not depend on the seed."""
    topics = np.random.default_rng(0).normal(size=(4, dimension))
    noise = np.random.default_rng(seed).normal(size=(5, 60, dimension))
    return {f"a{n}": topic + 1.5 * noise[n] for n, topic in enumerate(topics)} | {"noise": noise[4]}


def test_the_state_is_a_normalised_moving_average():
    state = cortex_of({"a": [X, 5 * Y, Z]}).state().agents["a"]
    assert state.state_vector == pytest.approx(unit(np.array([0.81, 0.9, 1])))
    assert state.interaction_count == 3


def test_only_the_last_256_inputs_shape_the_state():
    state = cortex_of({"a": [X] + [Y] * 256}).state().agents["a"]
    assert state.state_vector.tolist() == [0, 1, 0]
    assert state.interaction_count == 257


def test_an_agent_whose_inputs_have_nothing_in_common_is_drifting():
    agents = cortex_of({"steady": [X, X + 0.1 * Y, X], "erratic": [X, Y, Z], "new": [X]}).state().agents
    assert {name for name, agent in agents.items() if agent.drifting} == {"erratic"}


def test_an_idle_agent_is_inactive_and_has_no_part_in_the_global_state():
    now = datetime.now(UTC)
    states = {
        "busy": AgentState(state_vector=X, last_update_time=now),
        "idle": AgentState(state_vector=Y, last_update_time=now - timedelta(hours=2)),
        "silent": AgentState(),
    }
    state = aggregate(states, at=now)
    assert (state.active_instances, state.global_state.tolist()) == (1, [1, 0, 0])
    later = aggregate(states, at=now + timedelta(hours=2))
    assert (later.active_instances, later.global_state, later.global_coherence) == (0, None, 0)


def test_weighted_is_the_mean_by_influence():
    state = aggregate({"a": AgentState(state_vector=X, global_influence=3), "b": Y, "c": Y}, "weighted")
    centre = unit(3 * X + 2 * Y)
    assert state.global_state == pytest.approx(centre)
    assert state.global_coherence == pytest.approx((X + 2 * Y) @ centre / 3)
    assert state.network_resonance == pytest.approx(1 / 3)
    assert [agent.share for agent in state.agents.values()] == pytest.approx([0.6, 0.2, 0.2])


def test_attention_is_the_textbook_formula_under_the_identity():
    states = np.array([X, unit(X + Y), Z])
    scores = np.exp(8 * states @ states.T)
    expected = unit((scores / scores.sum(axis=1, keepdims=True) @ states).mean(axis=0))
    state = aggregate(dict(zip("abc", states, strict=True)))
    assert state.global_state == pytest.approx(expected)
    assert not state.fitted


def test_attention_with_no_sharpness_is_the_weighted_mean():
    states = {
        "a": AgentState(state_vector=X, global_influence=1e308),
        "b": AgentState(state_vector=Y, global_influence=1e308),
        "c": Z,
    }
    flat = aggregate(states, settings=CortexSettings(beta_global=0))
    assert flat.global_state == pytest.approx(aggregate(states, "weighted").global_state)
    assert flat.global_state == pytest.approx(unit(X + Y))


def test_fitted_attention_discounts_noise_on_inputs_it_has_not_seen():
    projections = Projections.fit(synthetic_team(1).values())
    states = cortex_of(synthetic_team(2)).state().agents
    assert projections.attention_dim == 64
    assert aggregate(states).agents["noise"].share == pytest.approx(0.2, abs=0.01)
    assert aggregate(states, projections=projections).agents["noise"].share < 0.1


def test_projections_are_repeatable_and_survive_saving(tmp_path):
    cortex = cortex_of(synthetic_team(1))
    cortex.fit().save(tmp_path / "attention.npz")
    before = cortex.state()
    loaded = Projections.load(tmp_path / "attention.npz")
    assert aggregate(before.agents, projections=loaded) == before
    assert np.array_equal(cortex.fit().query, loaded.query)


@pytest.mark.parametrize("data", [b"", b"not a zip", Projections(*[np.eye(3)] * 3).serialize()[:300]])
def test_other_files_are_not_projections(data):
    with pytest.raises(InvalidInput, match="not saved projections"):
        Projections.deserialize(data)


@pytest.mark.parametrize("inputs", [[], [[X], [Y]], [[X, Y]], [[X, [1, 0]]]])
def test_fitting_needs_inputs_that_can_teach_it_something(inputs):
    with pytest.raises(InvalidInput):
        Projections.fit(inputs)


def test_feedback_is_the_aggregate_of_the_others_times_the_strength():
    assert feedback({"a": X, "b": Y, "c": Z}, "a") == pytest.approx(0.3 * unit(Y + Z))
    assert feedback({"a": X}, "a").tolist() == [0, 0, 0]


def test_explicit_feedback_is_a_tenth_of_its_input():
    state = cortex_of({"a": []}).observe("a", vector=X, global_feedback=0.3 * Y)
    assert state.state_vector == pytest.approx(unit(0.9 * X + 0.03 * Y))


def test_automatic_feedback_comes_from_states_without_it():
    cortex = cortex_of({"a": [X], "b": [Y]}, enable_feedback=True)
    assert cortex.state().agents["a"].state_vector == pytest.approx(unit(0.9 * X + 0.03 * Y))
    assert cortex.feedback("a") == pytest.approx(0.3 * Y)


@pytest.mark.parametrize("method", ["embed", "embed_query", "encode", "__call__"])
def test_any_object_that_embeds_text_will_do(method):
    embedder = type("Embedder", (), {method: lambda self, text: [len(text), 0]})()
    cortex = LocalCortex(embedder)
    cortex.register("a")
    assert cortex.observe("a", "hello").state_vector.tolist() == [1, 0]


def test_states_from_a_store_of_ones_own_give_the_same_result():
    state = cortex_of({"a": [X, Y], "b": [Z]}).state()
    stored = {name: agent.model_dump_json() for name, agent in state.agents.items()}
    assert aggregate({name: AgentState.model_validate_json(text) for name, text in stored.items()}) == state


def test_registration_is_bounded_and_removal_makes_room():
    cortex = cortex_of({"a": [X]}, max_instances=1)
    assert not cortex.register("a")
    with pytest.raises(InvalidInput, match="max_instances"):
        cortex.register("b")
    assert (cortex.remove("a"), cortex.remove("a"), cortex.register("b")) == (True, False, True)


def test_bad_input_changes_nothing():
    cortex = cortex_of({"a": [X]})
    before = cortex.state()
    for vector in [
        [1, 0],
        [],
        [0, 0, 0],
        [1, np.nan, 0],
        [1e300, 0, 0],
        [[1, 0, 0]],
        [1, [0], 0],
        "abc",
        ["1", "0", "0"],
    ]:
        with pytest.raises(InvalidInput):
            cortex.observe("a", vector=vector)
    for weight in [0, -1, np.nan, np.inf, True, "1"]:
        with pytest.raises(InvalidInput, match="positive and finite"):
            cortex.set_influence("a", weight)
    with pytest.raises(InvalidInput, match="feedback has 2 dimensions"):
        cortex.observe("a", vector=X, global_feedback=[1, 0])
    with pytest.raises(InvalidInput, match="unknown aggregation"):
        cortex.state("median")
    with pytest.raises(InvalidInput, match="time zone"):
        cortex.state(at=datetime(2030, 1, 1))
    with pytest.raises(NotFound):
        cortex.observe("b", vector=X)
    assert cortex.state() == before
