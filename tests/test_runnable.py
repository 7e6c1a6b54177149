from types import SimpleNamespace

import pytest
from langchain_core.output_parsers import JsonOutputParser, StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langchain_tests.integration_tests import RetrieversIntegrationTests

from langchain_taoctx import ContextRunnable, MemoryRetriever, TaoctxWarning
from tests.support import FACT, QUESTION, ScriptedModel, chat, fill, filler, recalled, step, stored


def config(user_id="ada", **more):
    return {"configurable": {"user_id": user_id, "thread_id": "friday", **more}}


async def call(runnable, method, given):
    """The outputs of any of a Runnable's ways to be called."""
    if "batch" in method:
        outputs = getattr(runnable, method)([given], config())
        return await outputs if method == "abatch" else outputs
    output = getattr(runnable, method)(given, config())
    if method == "astream":
        return [chunk async for chunk in output]
    return list(output) if method == "stream" else [await output if method == "ainvoke" else output]


@pytest.mark.parametrize("method", ["invoke", "ainvoke", "stream", "astream", "batch", "abatch"])
@pytest.mark.parametrize("wrapped", [False, True])
async def test_every_way_to_call_recalls_and_records(memory, method, wrapped):
    model, context = ScriptedModel(replies=["It was PostgreSQL."]), ContextRunnable(fill(memory))
    prompt = ChatPromptTemplate([("system", "Be brief."), ("user", "{question}")])
    chain = prompt | (context.wrap(model) if wrapped else context | model)
    outputs = await call(chain, method, {"question": QUESTION})
    assert "".join(output.text for output in outputs) == "It was PostgreSQL."
    assert len(outputs) >= 3 if "stream" in method else len(outputs) == 1
    assert FACT in recalled(model.requests[0])
    assert stored(memory, thread_id="friday") == [[QUESTION, "It was PostgreSQL."][: 1 + wrapped]]


def test_a_batch_keeps_its_users_apart(memory):
    prompts = ContextRunnable(fill(memory)).batch([QUESTION] * 2, [config("bob"), config("ada")])
    assert [FACT in recalled(prompt) for prompt in prompts] == [False, True]


def test_a_run_overrides_the_budget(memory):
    context = ContextRunnable(fill(memory), memory_tokens=0)
    assert not recalled(context.invoke(QUESTION, config()))
    assert recalled(context.invoke(QUESTION, config(memory_tokens=200, memory_profile="low")))


def test_a_failed_call_and_an_abandoned_stream_record_no_reply(memory):
    model = ContextRunnable(memory).wrap(ScriptedModel(replies=[TimeoutError(), "a b c", "Whole."]))
    with pytest.raises(TimeoutError):
        model.invoke(FACT, config())
    stream = model.stream(FACT, config())
    next(stream)
    stream.close()
    assert stored(memory) == [[FACT]]
    model.invoke(FACT, config())
    assert stored(memory) == [[FACT, "Whole."]]


@pytest.mark.parametrize("parser", [StrOutputParser(), JsonOutputParser()])
def test_a_parsed_reply_is_recorded_as_text(memory, parser):
    model = ScriptedModel(replies=['{"a":"b c d"}']) | parser
    list(ContextRunnable(memory).wrap(model).stream("hi", config()))
    assert stored(memory) == [["hi", '{"a":"b c d"}']]


def test_bound_tools_count_toward_the_budget(memory):
    @tool(description=filler(40))
    def lookup(key: str): ...

    reports = []
    model = ContextRunnable(memory, max_prompt_tokens=1000, on_report=reports.append).wrap(
        ScriptedModel()
    )
    for runnable in (model, model.bind_tools([lookup])):
        runnable.invoke([QUESTION, *step(filler(500))])
    assert reports[0].prompt_tokens > 900 and reports[1].prompt_tokens < 550


def test_a_storage_failure_is_marked_and_the_reply_returned(memory):
    reports = []
    model = ContextRunnable(memory, on_report=reports.append).wrap(ScriptedModel())
    memory.close()
    with pytest.warns(TaoctxWarning):
        assert model.invoke(QUESTION, config()).text == "OK"
    assert reports[0].stage("remember").status == "failed"


@pytest.mark.parametrize(
    ("identity", "claimed", "sees"),
    [("ada", "", True), ("ada", "ada", True), ("eve", "ada", False), ("ada", "work", False)],
)
def test_an_authenticated_identity_encloses_the_user_id(memory, identity, claimed, sees):
    run = config(claimed, langgraph_auth_user=SimpleNamespace(identity=identity))
    assert bool(MemoryRetriever(memory=fill(memory)).invoke(QUESTION, run)) == sees
    assert (FACT in recalled(ContextRunnable(memory).invoke(QUESTION, run))) == sees


def test_the_retriever_gives_whole_turns(memory):
    memory.add(chat(FACT, "Noted."), user_id="ada", thread_id="monday")
    (document,) = MemoryRetriever(memory=memory).invoke(QUESTION, config())
    assert document.page_content == f"user: {FACT}\nassistant: Noted."
    assert document.metadata["thread_id"] == "monday"


class TestRetrieverSuite(RetrieversIntegrationTests):
    retriever_constructor = MemoryRetriever
    retriever_query_example = QUESTION

    @pytest.fixture(autouse=True)
    def _filled(self, memory):
        self.memory = fill(memory)

    @property
    def retriever_constructor_params(self):
        return {"memory": self.memory, "user_id": "ada"}
