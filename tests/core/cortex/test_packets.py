import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sembus.cortex import LocalCortex, StateVectorPacket, TransferType
from sembus.errors import InvalidInput, NotFound


def packet(vector=(0.6, 0.8, 0.0), kind=TransferType.FULL_STATE, **fields):
    return StateVectorPacket("p1", "a", "b", kind, vector, **fields)


def direction(*values):
    return pytest.approx(np.array(values) / np.linalg.norm(values))


@pytest.fixture
def cortex():
    cortex = LocalCortex(model="m")
    cortex.register("b")
    cortex.observe("b", vector=[1, 0, 0])
    return cortex


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_subnormals_and_negative_zero_survive_a_round_trip(dtype):
    limits = np.finfo(dtype)
    vector = np.array([limits.smallest_subnormal, -0.0, 0.0, limits.max, 0.1], dtype)
    back = StateVectorPacket.deserialize(packet(vector).serialize())
    assert back.state_vector.tobytes() == vector.tobytes()
    assert back.verify_integrity()
    assert back == packet(vector)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=8))
def test_any_bits_survive_a_round_trip(bits):
    vector = np.array(bits, np.uint64).view(np.float64)
    back = StateVectorPacket.deserialize(packet(vector).serialize())
    assert back.state_vector.tobytes() == vector.tobytes()
    assert back.verify_integrity()


def test_the_json_has_readable_floats_and_their_bits():
    written = json.loads(packet([1.0, -0.0]).serialize())
    assert written["state_vector"] == [1.0, -0.0]
    assert written["bits"] == ["3ff0000000000000", "8000000000000000"]


CHANGES = {
    "packet_id": "p2",
    "source_instance": "c",
    "target_instance": "c",
    "transfer_type": TransferType.SEMANTIC_DELTA,
    "model": "other",
    "checksum": "0" * 64,
}


@pytest.mark.parametrize("field", CHANGES)
def test_a_change_to_any_field_is_caught_in_memory_and_in_transit(field):
    changed = packet()
    setattr(changed, field, CHANGES[field])
    assert not changed.verify_integrity()
    in_transit = json.loads(packet().serialize()) | {field: CHANGES[field]}
    assert not StateVectorPacket.deserialize(json.dumps(in_transit)).verify_integrity()


def test_a_change_to_the_sign_of_zero_is_caught():
    changed = packet()
    changed.state_vector[2] = -0.0
    assert not changed.verify_integrity()
    assert not StateVectorPacket.deserialize(changed.serialize()).verify_integrity()


def test_moving_a_character_between_fields_changes_the_checksum():
    one, other = (StateVectorPacket(*names, "c", "full_state", [1]) for names in [("ab", "c"), ("a", "bc")])
    assert one.checksum != other.checksum


@pytest.mark.parametrize(
    "change",
    [
        {"state_vector": [0.6, 0.8, -0.0]},
        {"state_vector": [0.6, 0.8]},
        {"bits": ["3ff0000000000000"] * 3},
        {"bits": ["zz"]},
        {"dtype": "float32"},
        {"version": 2},
        {"transfer_type": "telepathy"},
        {"extra": 1},
    ],
)
def test_a_packet_that_contradicts_itself_cannot_be_read(change):
    with pytest.raises(InvalidInput, match="corrupt"):
        StateVectorPacket.deserialize(json.dumps(json.loads(packet().serialize()) | change))


@pytest.mark.parametrize("data", [b"", b"\xff", b"[]", b"{}", packet().serialize()[:-9]])
def test_other_bytes_are_not_a_packet(data):
    with pytest.raises(InvalidInput, match="corrupt"):
        StateVectorPacket.deserialize(data)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (TransferType.FULL_STATE, (0, 1, 0)),
        (TransferType.PARTIAL_STATE, (1, 1, 0)),
        (TransferType.SEMANTIC_DELTA, (1, 2, 0)),
        (TransferType.MEMORY_FRAGMENT, (0.9, 1, 0)),
        (TransferType.COHERENCE_FIELD, (0.9, 0.2, 0)),
    ],
)
def test_each_transfer_type_has_its_effect_once(cortex, kind, expected):
    for _ in range(2):
        state = cortex.apply(packet([0, 2, 0], kind))
        assert state.state_vector == direction(*expected)
        assert state.interaction_count == 2


def test_a_delta_that_cancels_the_state_leaves_none(cortex):
    assert cortex.apply(packet([-1, 0, 0], TransferType.SEMANTIC_DELTA)).state_vector is None
    assert cortex.observe("b", vector=[0, 0, 1]).state_vector == direction(0, 0, 1)


def test_a_packet_that_is_refused_changes_nothing(cortex):
    before = cortex.state()
    corrupt = packet()
    corrupt.state_vector[0] = 0.5
    for bad, reason in [
        (corrupt, "corrupt"),
        (packet([1, np.nan, 0]), "not finite"),
        (packet([1, np.inf, 0]), "not finite"),
        (packet([1, 0]), "2 dimensions"),
        (packet([0, 0, 0]), "zero"),
        (packet(model="other"), "model 'other'"),
    ]:
        with pytest.raises(InvalidInput, match=reason):
            cortex.apply(bad)
    with pytest.raises(NotFound):
        cortex.apply(StateVectorPacket("p", "a", "stranger", "full_state", [1, 0, 0]))
    assert cortex.state() == before
