from itertools import count
from uuid import uuid4

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import Generation
from langchain_core.runnables import RunnableLambda
from langchain_tests.integration_tests import AsyncCacheTestSuite, SyncCacheTestSuite

from langchain_taoctx import ContextRunnable, Memory, StorageError, TaoctxWarning, UsageError
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.storage.turn_log import TurnLog
from langchain_taoctx.reply_cache import Question, Replies, SemanticCache
from tests.benchmarks.reply_cache import hits, pairs
from tests.support import FACT, QUESTION, ScriptedModel, chat, step


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("memory")


@pytest.fixture(scope="module")
def memory(folder):
    with Memory(folder, extractor="none") as memory:
        yield memory


@pytest.fixture
def user():
    return uuid4().hex


def counting(cache, *first):
    """A model that gives `first`, and then 0, 1, 2 and so on."""
    numbers = count()
    return ScriptedModel(cache=cache, replies=[*first, *[lambda _: str(next(numbers))] * 20])


class TestSyncContract(SyncCacheTestSuite):
    @pytest.fixture
    def cache(self, memory):
        return SemanticCache(memory, user_id="ada")


class TestAsyncContract(AsyncCacheTestSuite):
    @pytest.fixture
    async def cache(self, memory):
        return SemanticCache(memory, user_id="ada")


def test_no_pair_with_different_answers_hits(memory):
    assert [pair for pair in pairs("different") if hits(memory, *pair)] == []


@pytest.mark.parametrize(
    "pair",
    [
        ("What is the capital of France?", "Can you tell me what the capital of France is?"),
        (QUESTION, QUESTION.lower()),
        ("How do I sort a list in Python?", "In Python, how can I sort a list? Thanks"),
        ("怎么重置密码？", "你好，请问如何重置密码"),
    ],
)
def test_a_rewording_hits(memory, pair):
    assert hits(memory, *pair)


def test_one_gist_is_not_enough_where_the_embeddings_differ(tmp_path):
    with Memory(tmp_path, embedder=DeterministicFakeEmbedding(size=64)) as memory:
        assert hits(memory, QUESTION, QUESTION) and not hits(memory, QUESTION, QUESTION.lower())


def test_the_rest_of_the_prompt_and_the_options_must_be_identical(memory):
    model, asked = counting(SemanticCache(memory, user_id="ada")), HumanMessage(QUESTION)
    prompts = [[asked], [SystemMessage("Be kind."), asked], [SystemMessage("be kind"), asked]]
    for _ in range(2):
        assert [model.invoke(prompt).text for prompt in prompts] == ["0", "1", "2"]
        assert model.invoke([asked], stop=["."]).text == "3"


async def test_each_user_of_a_run_has_their_own_replies(memory):
    async def ask(model, **configurable):
        chain = RunnableLambda(lambda text: text) | model
        return (await chain.ainvoke(QUESTION, {"configurable": configurable})).text

    model = counting(SemanticCache(memory, user_id="ann"))
    inside = {"user_id": "ann", "langgraph_auth_user": {"identity": "shop"}}
    runs = [{"user_id": "ann"}, {"user_id": "Ann"}, {"user_id": "ann", "project": "p"}, inside]
    for _ in range(2):
        assert [await ask(model, **run) for run in runs] == ["0", "1", "2", "3"]
    assert await ask(model) == "0"
    model.cache.clear(user_id="Ann")
    assert [await ask(model, **run) for run in runs[:2]] == ["0", "4"]

    nobodys = counting(SemanticCache(memory))
    assert [await ask(nobodys), await ask(nobodys)] == ["0", "1"]


def test_tool_calls_and_what_follows_them_are_never_cached(memory):
    call, result = step("sunny")
    model = counting(SemanticCache(memory, user_id="ada"), call.model_copy(update={"content": "…"}))
    assert model.invoke("Weather?").tool_calls and model.invoke("Weather?").text == "0"
    loop = [HumanMessage("Weather?"), call, result]
    prompts = [loop, [*loop, AIMessage("Sunny."), HumanMessage("Sure?")]] * 2
    assert [model.invoke(prompt).text for prompt in prompts] == ["1", "2", "3", "4"]


def test_a_hit_is_a_message_of_its_own(memory):
    model = counting(SemanticCache(memory, user_id="ada"), AIMessage("Paris.", id="first"))
    model.invoke(QUESTION).content = "changed"
    model.invoke(QUESTION).response_metadata["changed"] = True
    hit = model.invoke(QUESTION)
    assert hit.text == "Paris." and hit.id != "first" and not hit.response_metadata


def test_replies_expire_and_are_bounded(memory):
    now = 0
    replies = Replies(memory, ttl=10, max_entries=2, clock=lambda: now)
    questions = [Question(Scope("ada"), text, "") for text in "xyz"]
    for question in questions:
        replies.put(question, question.text)
    now = 9
    assert [*map(replies.get, questions)] == [None, "y", "z"]
    now = 11
    assert [*map(replies.get, questions)] == [None] * 3


def test_a_forget_by_any_worker_discards_that_users_replies(memory, folder, user):
    model = ContextRunnable(memory).wrap(counting(SemanticCache(memory), FACT))

    def ask(user_id):
        return model.invoke(QUESTION, {"configurable": {"user_id": user_id}}).text

    assert [ask(user), ask(user), ask("other")] == [FACT, FACT, "0"]
    with Memory(folder) as worker:
        worker.forget(user_id=user, thread_id="default")
    assert [ask(user), ask("other")] == ["1", "0"]


def test_a_reply_that_a_forget_overtook_is_not_kept(memory, user):
    def forget_meanwhile(_):
        memory.forget(user_id=user)
        return FACT

    memory.add(chat(FACT, "Noted."), user_id=user)
    model = counting(SemanticCache(memory, user_id=user), forget_meanwhile)
    assert [model.invoke(QUESTION).text for _ in range(3)] == [FACT, "0", "0"]


def test_a_failing_database_is_a_miss_and_a_warning(memory, monkeypatch):
    def fail(*_):
        raise StorageError("down")

    cache = SemanticCache(memory, user_id="ada")
    cache.update(QUESTION, "model", [Generation(text="cached")])
    monkeypatch.setattr(TurnLog, "entries", fail)
    with pytest.warns(TaoctxWarning, match="down"):
        assert cache.lookup(QUESTION, "model") is None
        cache.update(QUESTION, "model", [Generation(text="new")])


@pytest.mark.parametrize("wrong", [{"ttl": 0}, {"ttl": "1h"}, {"max_entries": 0}, {"user_id": []}])
def test_a_wrong_argument_is_named(memory, wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        SemanticCache(memory, **wrong)
