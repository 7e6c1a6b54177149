import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file

from langchain_taoctx import ModelError, UsageError, acompress_prompt, compress_prompt
from langchain_taoctx.core.compression import skimming
from langchain_taoctx.core.compression.beaver import Beaver
from langchain_taoctx.core.compression.words import Words
from langchain_taoctx.core.models.files import DEFAULT_MODEL, find_file
from langchain_taoctx.core.models.table import load_table
from langchain_taoctx.core.text.terms import search_terms
from tests.support import FACT, GAP, QUESTION, assert_made_of_spans, filler
from tests.test_budget import TEXTS

DOCUMENT = f"{filler(150)}\n{FACT}\n{filler(150, 'crate')}"


def test_the_answer_the_opening_and_the_ending_survive(count):
    result = compress_prompt(context=DOCUMENT, query=QUESTION, target_ratio=0.1)
    lines, source = result.compressed_text.splitlines(), DOCUMENT.splitlines()
    assert FACT in lines and (lines[0], lines[-1]) == (source[0], source[-1])
    assert 0.09 < result.actual_ratio == count(result.compressed_text) / count(DOCUMENT) <= 0.1


def test_meaning_counts_where_no_word_is_shared():
    wanted = "Her puppy barked all night."
    assert (
        wanted
        in compress_prompt(
            f"{filler(99)}\n{wanted}\n{filler(99)}", "dog", max_tokens=25
        ).compressed_text
    )


@settings(max_examples=150)
@given(TEXTS, TEXTS, st.integers(1, 300), st.sampled_from([None, len]))
def test_any_text_fits_any_budget_as_exact_spans(count, context, query, budget, counter):
    result = compress_prompt(context, query, max_tokens=budget, token_counter=counter)
    assert (counter or count)(result.compressed_text) <= budget
    offsets = [offset for span in result.spans for offset in span]
    assert offsets == sorted(offsets)
    pieces = [piece.strip() for piece in GAP.split(result.compressed_text) if piece.strip()]
    assert pieces == [kept for start, end in result.spans if (kept := context[start:end].strip())]


@pytest.mark.parametrize("short", ["", "{}", '{"a":""}', "One short sentence. And another."])
@pytest.mark.parametrize("query", ["", None, "what?"])
def test_short_input_comes_back_unchanged(short, query):
    assert compress_prompt(short, query, target_ratio=0.3).compressed_text == short


def test_chinese_is_cut_between_sentences():
    padding = "".join(f"今天第{n}组去公园散步，天气很好。" for n in range(80))
    context = f"{padding}数据库改用PostgreSQL。{padding}"
    result = compress_prompt(context, "数据库用什么？", target_ratio=0.05)
    assert "数据库改用PostgreSQL。" in result.compressed_text
    assert all(context[end - 1] == "。" for _, end in result.spans)


@pytest.mark.parametrize("budget", range(5, 80, 7))
def test_numbers_titles_and_urls_are_never_cut(budget):
    words = ["19.90", "1e3", "v1.2.3", "Dr. Lee", "https://example.com/a.b?c=1.5"]
    context = " ".join(f"Item {n} went to {words[n % 5]} as agreed." for n in range(60))
    spans = compress_prompt(
        context, "Lee paid 19.90 for v1.2.3 at example.com", max_tokens=budget
    ).spans
    for start, end in spans:
        assert context[start - 1 : start] in ("", " ") and context[end : end + 1] in ("", " ")
        assert not context[:end].endswith("Dr.") and not context[start:].startswith("Lee")


@pytest.mark.parametrize(
    "line",
    [
        "src/app_{n}.py:{n}:    total = add({n})  # Sum it. Then go on",
        "        call_{n}(x)  # Step {n}. Next",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_kept_line_equals_a_source_line(line, newline):
    source = [line.format(n=n) for n in range(200)]
    kept = compress_prompt(
        newline.join(source), "77", target_ratio=0.1
    ).compressed_text.splitlines()
    assert source[77] in kept and set(kept) - set(source) == {"[…]"}


def test_a_chinese_sentence_is_not_cut_at_its_semicolons():
    padding = "".join(f"今天第{n}组去公园散步。" for n in range(80))
    wanted = "甲方付款；乙方交付数据库；丙方监督。"
    spans = compress_prompt(context := padding + wanted + padding, "数据库", max_tokens=45).spans
    assert any(wanted in context[start:end] for start, end in spans)


def test_hard_wrapped_prose_is_kept_by_the_sentence():
    sentence = "After a long debate about costs we chose, for the orders\ndatabase, PostgreSQL."
    assert (
        sentence
        in compress_prompt(f"{filler(99)}\n{sentence}", "debate", max_tokens=35).compressed_text
    )


@pytest.mark.parametrize(
    "context",
    [
        "a" * 200_000,
        json.dumps([{"id": n, "price": 19.9} for n in range(9_000)], separators=(",", ":")),
        "字" * 50_000,
        " " * 200_000 + "x",
    ],
    ids=["letters", "json", "chinese", "spaces"],
)
@pytest.mark.parametrize("budget", [60, 500])
def test_text_without_boundaries_fits(count, context, budget):
    result = compress_prompt(context, "id 4321", max_tokens=budget)
    assert result.spans and count(result.compressed_text) <= budget
    assert_made_of_spans(result.compressed_text, context)


def test_the_vectorised_scores_equal_the_method_written_as_loops():
    units = ["The orders database is fast", "", "Short", "数据库很快", *["a red crate"] * 1_100]
    query, table = "which storage is quick", load_table(DEFAULT_MODEL, "cpu")
    *rows, asked = (
        table.tokenizer.encode(t, add_special_tokens=False).ids for t in [*units, query]
    )
    everything = [token for row in rows for token in row]
    centre = table.weights[everything].numpy().mean(0, np.float64)

    def pool(tokens):
        rarity = [np.log1p(len(everything) / (1 + everything.count(token))) for token in tokens]
        pooled = np.array(rarity) @ (table.weights[tokens].numpy() - centre)
        return pooled / np.linalg.norm(pooled)

    expected = [pool(row) @ pool(asked) if row else 0 for row in rows]
    cosine = Beaver(DEFAULT_MODEL, "cpu").meaning(Words(units), query).cosine
    assert cosine == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("query", ["city", "die", "durable", "user", "art", "ＳＱＬ", "检索", "3"])
def test_words_are_found_as_search_terms_would_find_them(query):
    units = ["Two cities.", "dying (out)", "Durability!", "parseUserId", "src/user.py", "a party"]
    units += ["Art, too", "改用ＳＱＬ，混合检索。", "搜索", "the 3rd", "33"]
    terms = dict.fromkeys(search_terms(query))
    expected = [[n for n, unit in enumerate(units) if t in search_terms(unit)] for t in terms]
    assert [places.tolist() for places in Words(units).find(query)] == expected


def test_an_answer_is_found_by_the_words_around_it():
    talk = "Have you been to Lisbon?\nHow was the tram?\nPacked, slow and lovely."
    decoys = "\n".join(f"{filler(15)}\nThe tram is late on day {n}." for n in range(9))
    context = f"{decoys}\n{filler(40)}\n{talk}\n{filler(40)}"
    assert talk in compress_prompt(context, "Lisbon tram", max_tokens=80).compressed_text


def test_the_speaker_that_the_query_names_comes_first():
    lines = ["Bob: Ada, the tea is great.", filler(60), "Ada: Well. Green tea is best.", filler(60)]
    context = "\n".join([filler(9), *lines])
    kept = compress_prompt(context, "Which tea does Ada like?", max_tokens=16).compressed_text
    assert "Green tea is best." in kept


def test_a_long_text_in_another_language_is_read_to_its_end():
    padding = "".join(f"今天第{n}组去公园散步了很久。" for n in range(2_000))
    wanted = "数据库坏了。"
    context = f"{padding}{wanted}{padding[:900]}"
    assert wanted in compress_prompt(context, "database", max_tokens=60).compressed_text


def test_a_huge_text_is_skimmed_for_the_query_and_for_errors(monkeypatch):
    monkeypatch.setattr(skimming, "READ_CHARS", 30_000)
    rows = ["town,people,state", *(f"Town{n},{n * 11},fine" for n in range(20_000))]
    rows[7_000], rows[15_000] = "Tartu,97000,fine", "Town,0,ERROR"
    context = "\n".join(rows)
    result = compress_prompt(context, "Tartu", max_tokens=300)
    assert {rows[0], rows[7_000], rows[15_000]} <= set(result.compressed_text.splitlines())
    assert_made_of_spans(result.compressed_text, context)


@pytest.mark.parametrize("name", ["model.embed_tokens.weight", "lm_head.weight"])
def test_only_the_shard_with_the_table_is_read(tmp_path, name):
    small = "sentence-transformers/all-MiniLM-L6-v2"
    (tmp_path / "tokenizer.json").write_bytes(find_file(small, "tokenizer.json").read_bytes())
    save_file(
        {name: load_table(small, "cpu").weights.to(torch.bfloat16)}, tmp_path / "2.safetensors"
    )
    shards = {"model.layers.0.mlp.weight": "absent.safetensors", name: "2.safetensors"}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    result = compress_prompt(DOCUMENT, QUESTION, max_tokens=40, compressor_model=tmp_path)
    assert FACT in result.compressed_text


async def test_a_decoder_model_from_the_hub():
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    result = await acompress_prompt(DOCUMENT, QUESTION, max_tokens=40, compressor_model=model)
    assert FACT in result.compressed_text


def test_a_folder_without_weights_is_named(tmp_path):
    with pytest.raises(ModelError, match=tmp_path.name):
        compress_prompt(DOCUMENT, QUESTION, max_tokens=40, compressor_model=tmp_path)


@pytest.mark.parametrize(
    ("keywords", "named"),
    [
        ({}, "target_ratio"),
        ({"target_ratio": 0.5, "max_tokens": 5}, "max_tokens"),
        ({"target_ratio": 30}, "target_ratio"),
        ({"target_ratio": float("nan")}, "target_ratio"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": 5, "context": b"bytes"}, "context"),
        ({"max_tokens": 5, "token_counter": str.split}, "token_counter"),
        ({"max_tokens": 5, "compressor_model": "./no/such/folder"}, "compressor_model"),
        ({"max_tokens": 5, "device": "tpu"}, "device"),
        ({"max_tokens": 5, "device": "npu:63"}, "torch-npu|found"),
        ({"max_tokens": 5, "device": "cuda:63"}, "CUDA build|found"),
    ],
)
def test_a_wrong_argument_is_named(keywords, named):
    with pytest.raises(UsageError, match=named):
        compress_prompt(**{"context": DOCUMENT, **keywords})
