import json

import pytest

from langchain_taoctx import compress_prompt
from tests.support import GAP, assert_made_of_spans


def kept(source, query, budget=150):
    result = compress_prompt(source, query, max_tokens=budget).compressed_text
    assert_made_of_spans(result, source)
    return result


def test_a_log_keeps_errors_and_tracebacks_and_folds_repeats():
    noise = [
        f"2024-03-10 12:{n // 60:02}:{n % 60:02} INFO request {n} served in {n % 9} ms"
        for n in range(600)
    ]
    failure = [
        "2024-03-10 12:05:00 ERROR payment gateway refused the charge",
        "Traceback (most recent call last):",
        '  File "pay.py", line 7, in charge',
        "    gateway.send(order)",
        "KeyError: 'currency'",
    ]
    result = kept(
        "\n".join([*noise[:300], *failure, *noise[300:]]), "how was request 512 served?", 1000
    )
    assert "\n".join(failure) in result and noise[512] in result
    assert result.count("INFO") < 8 and "[… lines " in result


@pytest.mark.parametrize("numbered", [False, True])
def test_code_keeps_the_enclosing_signatures(numbered):
    body = [f"        step_{n} = compute({n}, scale)" for n in range(40)]
    lines = [
        "import os",
        "class Other:",
        "    def first(self):",
        *body,
        "class Cart:",
        "    def total(",
    ]
    lines += ["        self,", "    ):", *body, "        surcharge = 19.90", *body]
    lines = [f"{n:6}\t{line}" for n, line in enumerate(lines, 1)] if numbered else lines
    result = kept("\n".join(lines), "surcharge").splitlines()
    assert {lines[43], lines[44], lines[87]} <= set(result)
    assert all(line in lines or GAP.fullmatch(line) for line in result)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (["city,people,founded"], "{},{},1900"),
        (["city\tpeople"], "{}\t{}"),
        (["| city | people |", "|---|---|"], "| {} | {} |"),
    ],
)
def test_a_table_keeps_its_header(header, row):
    rows = [row.format("Tartu" if n == 70 else f"Town{n}", n * 11) for n in range(150)]
    result = kept(
        "\n".join(["Here is what the census found.", *header, *rows]), "Tartu", 70
    ).splitlines()
    assert {*header, rows[70]} <= set(result)


@pytest.mark.parametrize("indent", [None, 2])
def test_json_keeps_the_keys_above_a_value(indent):
    def section(name):
        return {f"{name}_option_{n}": {"size": n, "label": f"label {n}"} for n in range(30)}

    data = {
        "web": section("a"),
        "backend": {**section("b"), "primary": {"x": {"y": 1}, "host": "zanzibar"}, **section("c")},
    }
    result = kept(json.dumps(data, indent=indent), "zanzibar")
    assert result.index('"backend"') < result.index('"primary"') < result.index('"zanzibar"')


def test_a_diff_keeps_file_and_hunk_headers():
    lines = []
    for name in ("alpha", "beta", "gamma"):
        lines += [
            f"diff --git a/{name}.py b/{name}.py",
            "index 12..34",
            f"--- a/{name}.py",
            f"+++ b/{name}.py",
        ]
        for hunk in (10, 90):
            lines += [
                f"@@ -{hunk},30 +{hunk},30 @@ {name}",
                *(f"+value_{n} = {name}({hunk})" for n in range(30)),
            ]
    lines[lines.index("+value_20 = beta(90)")] = "-timeout_seconds = 5"
    result = kept("\n".join(lines), "timeout").splitlines()
    assert {
        "--- a/beta.py",
        "+++ b/beta.py",
        "@@ -90,30 +90,30 @@ beta",
        "-timeout_seconds = 5",
    } <= set(result)
