import pytest

from sembus_core.embedder_client import embed
from tests.support.messages import texts
from tests.support.stack import Stack
from tests.support.tickets import EXAMPLES

ENGLISH = ["refnd plz", "cant login", "Los Gatos please.", "kubectl CrashLoopBackOff nginx", "👍", "", "A-17"]
FOREIGN = [
    "Me han cobrado dos veces",
    "Wo ist mein Paket?",
    "je veux un remboursement",
    "退款",
    "где моя посылка",
]


async def test_other_languages_are_foreign_and_misspellings_names_and_code_are_not(bus):
    vectors = await embed(bus._session.connection, ENGLISH * 200 + FOREIGN, find_foreign=True)
    assert [(ENGLISH * 200 + FOREIGN)[row] for row in vectors.foreign] == FOREIGN


@pytest.mark.parametrize(("first", "second"), [("👍", "😡"), ("👍!!!", "🤬!!!"), ("ሰላም ለዓለም", "ገንዘቤን መልሱ")])
async def test_texts_are_not_alike_because_the_model_knows_neither(bus, first, second):
    assert abs(await bus.similarity(first, second)) < 0.2
    assert await bus.similarity(first, f"{first} {first}") > 0.9


async def test_emoji_examples_take_the_same_emoji_alone(bus, kind):
    praise = await bus.subscribe("praise", kind, examples=["👍", "👍👍", "👍 👍 👍"])
    await bus.publish_many(["😡", "🤬🤬", "👍🏽"], type=kind)
    assert await texts(bus, praise) == ["👍🏽"]


async def desk_on(bus):
    for name, examples in EXAMPLES.items():
        await bus.subscribe(name, "Chat", examples=examples, group="desk")


async def test_where_the_companion_cannot_be_had_a_foreign_text_is_unmatched_with_that_reason(tmp_path):
    env = {"SEMBUS_COMPANION_MODEL": str(tmp_path / "missing")}
    with Stack(tmp_path, ("router", "embedder"), env) as stack:
        async with stack.bus() as bus:
            await desk_on(bus)
            assert (await bus.explain("I was chrged twice"))[0].matched
            assert "companion" not in stack.logs("embedder")
            verdicts = await bus.explain("Me han cobrado dos veces")
            assert {(each.matched, each.check) for each in verdicts} == {(False, "language")}
            assert "companion_unavailable" in stack.logs("embedder")
            assert (await bus.explain("Where is my parcel?"))[0].matched


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_english_examples_and_queries_route_other_languages(tmp_path):
    from sembus_embedder.settings import DEFAULT_COMPANION

    with Stack(tmp_path, ("router", "embedder"), {"SEMBUS_COMPANION_MODEL": DEFAULT_COMPANION}) as stack:
        async with stack.bus() as bus:
            await desk_on(bus)
            await bus.subscribe("weather", "Chat", semantic_match="the weather forecast")
            for text, name in [
                ("Me han cobrado dos veces", "billing"),
                ("Gdzie jest moja paczka?", "shipping"),
                ("パスワードを忘れました", "access"),
                ("Wie wird das Wetter morgen?", "weather"),
            ]:
                assert [each.subscription for each in await bus.explain(text) if each.matched] == [name]
