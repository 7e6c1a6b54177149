import gzip
import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_taoctx import UsageError, adigest, digest
from langchain_taoctx.core.digest import selection, source
from langchain_taoctx.core.digest.api import digest_text
from tests.support import filler

ORDERS = "id,city,price\n1,北京市,19.90\n2,上海市,5.00\n3,北京市,\n"
LONG = "id,city,price\n" + "".join(
    f"{n},{ {700: 'Lyon', 900: '北京'}.get(n, 'Oslo') },{n * 37 % 2000}.50\n" for n in range(2000)
)
LOG = "".join(
    f"2024-03-10 12:{n // 60:02}:{n % 60:02},120 INFO served item {n}\n"
    + "2024-03-10 12:05:00,121 ERROR charge failed\nTraceback (most recent call last):\n"
    '  File "pay.py", line 3\nKeyError: card\n' * (n == 300)
    for n in range(600)
)
NESTED = json.dumps({"hosts": [{"name": f"web{n}", "port": 8000 + n} for n in range(300)]})


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gbk"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_a_table_reads_the_same_however_it_is_saved(saved, encoding, separator):
    result = digest(saved(ORDERS.replace(",", separator).replace("\n", "\r\n").encode(encoding)))
    assert result.startswith("[Digest of data.csv, not the file itself: ")
    assert "3 rows, 3 columns" in result
    assert "- city: text: 北京市 ×2, 上海市 ×1\n- price: number, 5.00 to 19.90; 1 missing" in result


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a;b\nx;1.234,50\ny;9,90\n", "b: number with a decimal comma, 9,90 to 1.234,50"),
        ('a,b\nx,"1,234.50"\ny,(9.90)\n', "b: number, (9.90) to 1,234.50"),
        ("price\n10,5\n9,25\n", "price: number with a decimal comma, 9,25 to 10,5"),
        ("a;b\nx;1.234\ny;5\n", "1.234 to 5 (decimal point) or 5 to 1.234 (decimal comma); ambig"),
        ("a,b\nx,01/02/2024\ny,02/01/2024\n", "ambiguous: 01/02/2024 may have the day or the"),
        ("a,b\nx,01/02/2024\ny,13/01/2024\n", "date, day first, 13/01/2024 to 01/02/2024"),
        ("a,b\nx,007\ny,010\n", "digits with leading zeros, 007 to 010"),
        (f"a,b\nx,{2**53}\ny,{2**53 + 1}\n", f"{2**53} to {2**53 + 1}"),
        ("a,b\nx,5 kg\ny,7 lb\n", "mixed units"),
        ("sep=;\na;b\nx,y;1\n", "1 row, 2 columns"),
        ("Sales,,\n\na,b,c\nx,1,2\n,,\ny,3,4\nTotal,4,6\n", "b: integer, 1 to 3"),
        ("name,2023,2024\nx,1,2\ny,3,4\n", "- 2024: integer, 2 to 4"),
        ('a,b\n"one\ntwo",1\nx,2\n', '2: "one\ntwo",1\n4: x,2'),
        ('a,b\n"open,1\nx,2\ny,3\n', "3 rows"),
        ("a,b,c\nx,1,2\ny,3\nz,4,5\n", "misplaced: 1 row, first at line 3"),
        ("x,1\ny,2\n", "No header"),
        ("```csv\na,b\nx,1\n```\n", "1 row, 2 columns"),
        ("", "empty"),
    ],
)
def test_tables_as_people_write_them(saved, content, expected):
    assert expected in digest(saved(content))


@pytest.mark.parametrize(
    ("query", "number"), [("orders in Lyon", 702), ("北京的订单", 902), ("highest price", 1029)]
)
def test_relevant_rows_are_source_lines_with_their_numbers(query, number):
    lines = digest(LONG, query=query, max_tokens=250).split("\n")
    assert f"{number}: {LONG.splitlines()[number - 1]}" in lines
    assert "1: id,city,price" in lines and "[…]" in lines


@pytest.mark.parametrize("form", ["{0}\n{1}\n", "[{0},{1}]", "[\n {0},\n {1}\n]"])
def test_json_records_keep_their_spelling(form):
    records = ['{"id":9007199254740993,"price":19.90}', '{"id":1,"price":1.234,"tag":"a"}']
    result = digest(form.format(*records))
    assert "2 records" in result and records[0] in result
    assert "price: number, 1.234 to 19.90\n- tag: text: a ×1; 1 missing" in result


def test_nested_json_gives_its_shape_and_paths():
    result = digest(NESTED, query="port of web217", max_tokens=200)
    assert "$.hosts[].port: integer, 8000 to 8299" in result
    assert '$.hosts[217] = {"name": "web217", "port": 8217}' in result


def test_escaped_json_is_found_by_its_words():
    records = [json.dumps({"city": "北京" if n == 50 else "上海"}) for n in range(99)]
    assert f"51: {records[50]}" in digest("\n".join(records), query="北京", max_tokens=150)


def test_a_log_gives_times_levels_repeats_and_errors():
    result = digest(LOG, max_tokens=500)
    assert "Time: 2024-03-10 12:00:00,120 to 2024-03-10 12:09:59,120" in result
    assert "INFO ×600, ERROR ×1" in result and "Repeated ×600" in result
    assert "Error at line 302" in result and 'File "pay.py"' in result


def test_a_sentence_is_found_deep_in_a_long_text():
    text = f"{filler(9000)}\nThe spare key is under the flowerpot.\n{filler(9000, 'rack')}"
    result = digest(text, query="Where is the spare key?", max_tokens=120)
    assert "itself: text" in result and "under the flowerpot." in result


def test_no_model_is_loaded_without_a_query(monkeypatch):
    monkeypatch.setattr(selection, "Settings", None)
    for text in (LONG, LOG, NESTED, filler(500)):
        digest(text, max_tokens=200)


async def test_a_string_is_a_file_only_if_it_names_one(saved):
    path = saved(ORDERS)
    assert await adigest(str(path)) == digest(path)
    assert "北京" not in digest_text(str(path))
    for text in ("see notes.txt", "and/or", "a" * 900, "\0", f"{path}\n{path}"):
        assert "Digest of the text" in digest(text)
    for missing in ("gone.csv", "./no/such", r"C:\My files\a.csv", Path("gone")):
        with pytest.raises(UsageError, match="does not exist"):
            digest(missing)
    with pytest.raises(UsageError, match="is a folder"):
        digest(str(path.parent))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04\x14", "xlsx"),
        (gzip.compress(b"a,b", mtime=0), "gzip"),
        (random.Random(0).randbytes(5000), "binary"),
        ('{"a": 1}\n{"a": }\n', "Broken JSON in data.csv at line 2"),
        ('{"a":' * 5000, "nested too deeply"),
        ("x" * 50_001, "too large"),
    ],
    ids=range(6),
)
def test_a_refusal_names_its_cause(saved, monkeypatch, content, cause):
    monkeypatch.setattr(source, "MAX_SIZE", 50_000)
    with pytest.raises(UsageError, match=cause):
        digest(saved(content))


@settings(max_examples=150)
@given(
    text=st.sampled_from([LONG[:5000], LOG, NESTED, filler(80), "a" * 9000])
    | st.text('ab1.,;"\n\t -/北\0'),
    name=st.sampled_from(["", "a.csv", "a.log"]),
    budget=st.integers(25, 600),
    query=st.sampled_from([None, "highest price", "北京"]),
    counter=st.sampled_from([None, len, lambda text: len(text.split())]),
)
def test_the_budget_is_hard(count, text, name, budget, query, counter):
    result = digest_text(text, name=name, max_tokens=budget, query=query, token_counter=counter)
    assert result.startswith("[Digest") and (counter or count)(result) <= budget


def test_a_budget_too_small_for_the_label_is_an_error():
    with pytest.raises(UsageError, match="`max_tokens` must be at least"):
        digest(ORDERS, max_tokens=2)
