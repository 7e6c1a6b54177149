"""Small builders and checks that many tests share."""

import re
from datetime import datetime

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

MARCH = datetime(2024, 3, 10)
FACT = "We chose PostgreSQL for the orders database."
QUESTION = "Which database did we choose for orders?"
SMALL_TALK = [
    ("My sourdough came out flat again.", "Let the dough rise for longer in a warm place."),
    ("I am training for a half marathon.", "Build the distance up slowly, week by week."),
    ("The kitchen tap keeps dripping.", "A worn washer is the usual cause."),
    ("Which telescope suits a beginner?", "A small Dobsonian is cheap and forgiving."),
    ("Our cat refuses her new food.", "Mix it in with the old food over several days."),
]
GAP = re.compile(r"\[…[^\]\n]*\]")


def chat(*texts):
    """Alternating user and assistant messages, without ids."""
    return [(HumanMessage, AIMessage)[n % 2](text) for n, text in enumerate(texts)]


def fill(memory, user_id="ada"):
    """One thread that holds `FACT`, among threads of small talk."""
    memory.add(chat(FACT, "Noted."), user_id=user_id, thread_id="monday", at=MARCH)
    for n, turn in enumerate(SMALL_TALK):
        memory.add(chat(*turn), user_id=user_id, thread_id=f"talk-{n}", at=datetime(2024, 4, n + 1))
    return memory


def step(*results, name="run", ids=None):
    """An assistant message with one call for each result, and the results."""
    ids = ids or [f"call-{abs(hash(result)) % 10**9}" for result in results]
    calls = [{"name": name, "args": {"n": n}, "id": key} for n, key in enumerate(ids)]
    answers = (ToolMessage(text, tool_call_id=key) for text, key in zip(results, ids, strict=True))
    return [AIMessage("", tool_calls=calls), *answers]


def filler(lines, topic="shelf"):
    return "\n".join(
        f"The {topic} number {n} holds {n * 7 % 13} plain boxes." for n in range(lines)
    )


def text(messages):
    return "\n".join(message.text for message in messages)


def recalled(messages):
    return text(m for m in messages if m.text.startswith("<retrieved_memory>"))


def stored(memory, user_id="ada", **scope):
    return [[m.text for m in turn.messages] for turn in memory.turns(user_id=user_id, **scope)]


def assert_paired(messages):
    """What providers demand: each call has its own id, and its result before anything else."""
    waiting, seen = set(), set()
    for message in messages:
        if isinstance(message, ToolMessage):
            assert message.tool_call_id in waiting
            waiting.remove(message.tool_call_id)
            continue
        assert not waiting
        if isinstance(message, AIMessage):
            ids = [call["id"] for call in [*message.tool_calls, *message.invalid_tool_calls]]
            assert len(set(ids)) == len(ids) and seen.isdisjoint(ids) and all(ids)
            waiting, seen = set(ids), seen | set(ids)
    assert not waiting


def assert_made_of_spans(shortened, source):
    """Between its gap marks, `shortened` is exact pieces of `source`, in order."""
    position = 0
    for piece in filter(None, map(str.strip, GAP.split(shortened))):
        position = source.index(piece, position) + len(piece)


class ScriptedModel(BaseChatModel):
    """Gives its replies (or what a function of the request gives) in turn, then "OK"."""

    replies: list = Field(default_factory=list)
    requests: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.requests.append(messages)
        reply = self.replies.pop(0) if self.replies else "OK"
        if isinstance(reply, Exception):
            raise reply
        reply = reply(messages) if callable(reply) else reply
        message = AIMessage(reply) if isinstance(reply, str) else reply
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self._generate(messages).generations[0].message
        for word in re.findall(r"\S+\s*", reply.text):
            yield ChatGenerationChunk(message=AIMessageChunk(word))
        if reply.tool_calls:
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_calls=reply.tool_calls))
