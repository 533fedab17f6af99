import pytest
from a2a.types import Message, Part
from google.protobuf.json_format import MessageToDict, ParseDict

from sembus import Artifact
from sembus_core.a2a import MESSAGE_TAG, message_of, message_payload, parts_of, payload_of, text_fields_of
from sembus_core.text import text_of

FILE = {"raw": "AP8=", "filename": "label.bin"}


def parts(*dicts):
    return [ParseDict(each, Part()) for each in dicts]


def test_text_and_the_fields_of_data_are_the_payloads_own():
    payload = payload_of(parts({"text": "a"}, {"data": {"order": 17}}, {"text": "b"}))
    assert payload == {"text": "a\nb", "order": 17} and type(payload["order"]) is int


@pytest.mark.parametrize(
    "part",
    [
        FILE,
        {"url": "http://files.example/a"},
        {"text": "a,b", "filename": "table.csv"},
        {"data": [1, 2]},
        {"data": {}},
        {"data": {"text": "clashes"}},
        {"data": {"a": 1}, "metadata": {"kind": "call"}},
    ],
)
def test_any_other_part_stays_as_it_came(part):
    payload = payload_of(parts({"text": "hello"}, part))
    assert payload == {"text": "hello", "parts": [part]}
    assert parts_of(payload) == parts({"text": "hello"}, part)


@pytest.mark.parametrize(
    "payload", [{}, {"text": 5}, {"parts": ["bolt"]}, {"parts": [{"sku": 1}]}, {"parts": [{}]}, {"parts": []}]
)
def test_a_payload_of_the_users_own_is_one_data_part(payload):
    assert [MessageToDict(part)["data"] for part in parts_of(payload)] == [payload]


def test_a_message_comes_back_whole_and_only_its_words_route():
    fields = {"messageId": "m1", "parts": [{"text": "my refund"}, FILE], "metadata": {"client": "kiosk"}}
    message = ParseDict(fields, Message())
    payload = message_payload(message)
    assert message_of(Artifact(type="Message", payload=payload, tags=[MESSAGE_TAG + "m1"])) == message
    assert text_of(payload, text_fields_of(payload)).joined == "my refund label.bin"
