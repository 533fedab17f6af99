import pytest
from a2a.types import StreamResponse, Task
from google.protobuf.json_format import ParseDict

from sembus import TooLarge
from sembus._attach.remote_task import RemoteTask


def chunk(text, append=False, id="a"):
    return {"artifactUpdate": {"artifact": {"artifactId": id, "parts": [{"text": text}]}, "append": append}}


def status(state, text=None):
    message = {"message": {"role": "ROLE_AGENT", "parts": [{"text": text}]}} if text else {}
    return {"statusUpdate": {"status": {"state": f"TASK_STATE_{state}", **message}}}


def run(*events, continued=None):
    """What is streamed, and the answer's text."""
    task = RemoteTask(continued)
    streamed = [task.apply(ParseDict(event, StreamResponse())) for event in events]
    return "".join(streamed), task.payload()["text"]


def test_chunks_add_up_and_the_whole_artifact_after_them_adds_nothing():
    assert run(chunk("a", True), chunk("b", True), chunk("ab"), status("COMPLETED", "Done")) == ("ab", "ab")


def test_artifacts_are_paragraphs():
    assert run(chunk("a"), chunk("", id="b"), chunk("b", True, "b")) == ("a\n\nb", "a\n\nb")


def test_streaming_stops_when_the_agent_takes_its_words_back():
    assert run(chunk("draft"), chunk("final"), chunk("!", True)) == ("draft", "final!")


def test_progress_is_the_answer_only_where_there_is_no_other():
    working = [status("WORKING", "Look"), status("WORKING", "ing")]
    assert run(*working, chunk("a"), status("COMPLETED")) == ("a", "a")
    assert run(*working, status("COMPLETED", "Found")) == ("", "Found")
    assert run(*working, status("COMPLETED")) == ("", "Looking")


def test_a_request_for_input_follows_the_artifacts():
    assert run(chunk("A or B"), status("INPUT_REQUIRED", "Which?"))[1] == "A or B\n\nWhich?"


def test_a_continued_task_answers_with_what_is_new():
    old = {"artifactId": "a", "parts": [{"text": "A or B"}]}
    new = {"artifactId": "b", "parts": [{"text": "B it is"}]}
    done = {"task": {"status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": [old, new]}}
    assert run(done, continued=ParseDict({"artifacts": [old]}, Task()))[1] == "B it is"


def test_an_endless_answer_is_refused_at_the_payloads_limit():
    with pytest.raises(TooLarge):
        run(*[chunk("x" * 100_000, True)] * 11)
