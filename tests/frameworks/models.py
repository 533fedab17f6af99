"""A scripted model for each framework. Each says who it is, and how many messages of the user it was given.

This file runs in the frameworks' own environment. Each is imported only when its model is asked for.
"""

import asyncio


async def words(name, asked):
    for word in (f"{name} ", "has ", f"{len(asked)} "):
        yield word
    if "take your time" in asked[-1]:
        await asyncio.sleep(10)  # not for ever: Pydantic AI's server goes on with a cancelled task
    yield "messages"


def _adk_model():
    from google.adk.models import BaseLlm, LlmResponse
    from google.genai.types import Content, Part

    class Scripted(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            asked = [each.parts[0].text for each in llm_request.contents if each.role == "user"]
            text = "".join([word async for word in words("billing", asked)])
            yield LlmResponse(content=Content(role="model", parts=[Part(text=text)]))

    return Scripted(model="scripted")


def _pydantic_model():
    from pydantic_ai.models.function import FunctionModel

    def stream(messages, info):
        parts = [part for message in messages for part in message.parts]
        return words("shipping", [str(part.content) for part in parts if part.part_kind == "user-prompt"])

    return FunctionModel(stream_function=stream)


def _langchain_model():
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGenerationChunk

    class Scripted(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def _generate(self, *arguments, **options):
            raise NotImplementedError("it only streams")

        async def _astream(self, messages, *arguments, **options):
            async for word in words("accounts", [each.text for each in messages if each.type == "human"]):
                yield ChatGenerationChunk(message=AIMessageChunk(word))

    return Scripted()


def _openai_model():
    from agents import set_tracing_disabled
    from agents.testing import ModelStep, ScriptedModel, assistant_message

    async def respond(call):
        asked = [each["content"] for each in call.input if each["role"] == "user"]
        return [assistant_message("".join([word async for word in words("sales", asked)]))]

    set_tracing_disabled(True)  # or it would send traces to its maker
    return ScriptedModel([ModelStep.respond(respond) for _ in range(20)])


def __getattr__(name):
    if name not in ("adk_model", "pydantic_model", "langchain_model", "openai_model"):
        raise AttributeError(name)
    return globals()[f"_{name}"]()
