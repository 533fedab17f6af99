"""Hybrid ranking of a conversation's turns. The texts are synthetic."""

from itertools import product

import pytest

from sembus import Artifact

OPENINGS = ["Hi", "Thanks", "Wow", "Bye", "Oh", "Right", "Sure", "Well done", "Good luck", "Congratulations"]
REMARKS = ["what did you do?", "where did you go?", "what did you get?", "tell me more!", "when was that?"]
SMALL_TALK = [
    f"{speaker}: {opening}, {listener}, {remark}"
    for speaker, listener in [("Priya", "Jonas"), ("Jonas", "Priya")]
    for opening, remark in product(OPENINGS, REMARKS)
]
# A question's own word is there, but is only a detail of its turn.
DETAILS = {
    "When did Priya get the kettle?": "Priya: Work has been relentless this quarter, with two audits and a "
    "new manager, and I barely sleep. At least the kettle came on Tuesday. The audits end in March.",
    "What did Jonas do with the ladder?": "Jonas: My daughter's school concert was wonderful, she sang a "
    "solo and we all cried. I returned the ladder on the way. She wants singing lessons now.",
}
# A question has none of its answer's words, but for the name that all turns have.
PARAPHRASES = {
    "What did Priya get to ride?": "Priya: I bought a bicycle",
    "Where did Jonas go on vacation?": "Jonas: Crete was lovely",
    "What did Jonas do for dinner?": "Jonas: I cooked a lasagne",
}


@pytest.mark.parametrize("answers", [DETAILS, PARAPHRASES], ids=["details", "paraphrases"])
async def test_the_names_that_fill_a_conversation_do_not_bury_its_facts(bus, kind, answers):
    await bus.publish_many(Artifact(type=kind, payload=text) for text in [*SMALL_TALK, *answers.values()])
    await bus.settle()
    for question, answer in answers.items():
        hits = (await bus.search(question, top_k=3, type=kind)).hits
        assert answer in [hit.passage.text for hit in hits], question
