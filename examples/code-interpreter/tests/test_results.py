"""What a call gives back."""

import base64

import pytest
from bed import LEASE_ENV, Server


def test_the_kernel_is_warm_and_leaves_no_trace_of_it(server: Server) -> None:
    reply = server.run("import sys; [name in sys.modules for name in ('pandas', 'matplotlib.pyplot')]")
    assert [result["json"] for result in reply.results] == [[True, True]]
    assert list(server.home.glob(".cache/matplotlib/fontlist-*.json"))
    assert server.run("'interpreter' in globals() or 'pandas' in globals()").text == "False"


def test_state_is_kept_and_calls_are_counted(server: Server) -> None:
    replies = server.run("kept = 6"), server.run("kept * 7")
    assert [reply.text for reply in replies] == [None, "42"]
    before, after = (reply.of("number_of_executions")[0]["execution_count"] for reply in replies)
    assert after == before + 1


def test_a_figure_is_a_png_once(server: Server) -> None:
    for ending in ("plt.show()", "pass"):
        (figure,) = server.run(f"import matplotlib.pyplot as plt\nplt.plot([1, 2])\n{ending}").results
        assert base64.b64decode(figure["png"]).startswith(b"\x89PNG")
        assert not figure["is_main_result"] and "extra" not in figure


def test_a_dataframe_is_html_and_columns(server: Server) -> None:
    columns = "{'n': [1.5, None], 7: pd.to_datetime(['2020-01-02', None]), 'o': [{1}, 'a'], 'i': [1, 2]}"
    (table,) = server.run(f"import pandas as pd\npd.DataFrame({columns})").results
    assert "<table" in table["html"]
    assert table["data"] == {"n": [1.5, None], "7": ["2020-01-02T00:00:00", None], "o": ["{1}", "a"], "i": [1, 2]}

    large = server.run("pd.DataFrame({'n': range(250_001)})")
    assert "data" not in large.results[0] and "more than 250000 cells" in large.stderr


@pytest.mark.parametrize(
    ("code", "field", "expected"),
    [
        ("'text'", "text", "text"),
        ("import numpy; {'a': numpy.arange(2), 'b': float('nan')}", "json", {"a": [0, 1], "b": None}),
        ("{(1, 2): 3}", "json", None),
        ("display({'text/latex': 'x^2'}, raw=True)", "latex", "x^2"),
        ("display({'text/csv': 'a,b'}, raw=True)", "extra", {"text/csv": "a,b"}),
        ("import asyncio; await asyncio.sleep(0, 5)", "text", "5"),
        ("\ufeff  a = 1\r\n  a + \\\r\n  1\r\n", "text", "2"),
        ("import argparse; vars(argparse.ArgumentParser().parse_args())", "text", "{}"),
    ],
)
def test_forms_of_a_result(server: Server, code: str, field: str, expected: object) -> None:
    reply = server.run(code)
    assert (reply.error, reply.stderr) == (None, "")
    assert [result.get(field) for result in reply.results] == [expected]


def test_an_error_has_a_name_a_value_and_a_plain_traceback(server: Server) -> None:
    reply = server.run("def divide(): return 1 / 0\nprint('before')\ndivide()")
    assert reply.stdout == "before\n"
    assert (reply.error["name"], reply.error["value"]) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in reply.error["traceback"] and "\x1b" not in reply.error["traceback"]


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("input('name? ')", "EOFError"),
        ("import getpass; getpass.getpass()", "EOFError"),
        ("def (", "SyntaxError"),
        ("%no_such_magic", "UsageError"),
        ("exit(3); survivor = 0", "SystemExit"),
        ("raise ValueError('\\ud800')", "ValueError"),
        ("bytearray(1 << 30)", "MemoryError"),
        ("import os; os.close(1); print('to nowhere')", "OSError"),
        ("display({'text/plain': 'x' * (17 << 20)}, raw=True)", "ResultTooLarge"),
    ],
)
def test_errors_leave_the_state(server: Server, code: str, name: str) -> None:
    server.run("survivor = 1")
    reply = server.run(code)
    assert [error["name"] for error in reply.of("error")] == [name] and reply.stderr == ""
    assert server.run("survivor").text == "1"


def test_a_deep_traceback_is_short(server: Server) -> None:
    traceback = server.run("def again(): again()\nagain()").error["traceback"]
    assert "more of the same" in traceback and len(traceback) < 1000


def test_code_that_fills_the_memory_piece_by_piece_can_free_it_again(server: Server) -> None:
    # Pages that are never touched count too, and cost no time.
    fill = """
import mmap
held = []
try:
    while True: held.append(mmap.mmap(-1, 8 << 20, mmap.MAP_PRIVATE))
except OSError:
    pass
while True: held.append(bytearray(1 << 18))
"""
    assert server.run(fill).error["name"] == "MemoryError"
    assert server.run("del held; len(bytes(100 << 20)) >> 20").text == "100"


def test_a_calls_variables_hide_the_leases_for_that_call(server: Server) -> None:
    code = "import os, sys; [os.getenv('FROM_LEASE'), os.getenv('ONCE'), '/once' in sys.path]"
    env = {"FROM_LEASE": "hidden", "ONCE": "'\"\n\\é", "PYTHONPATH": "/once"}
    assert server.run(code, env_vars=env).results[0]["json"] == ["hidden", env["ONCE"], True]
    assert server.run("1 / 0", env_vars=env).error
    assert server.run(code).results[0]["json"] == [LEASE_ENV["FROM_LEASE"], None, False]


def test_variables_that_python_reads_at_its_start_work_too(server: Server) -> None:
    reply = server.run("import sys, time; [time.strftime('%z'), '/from/lease' in sys.path]")
    assert reply.results[0]["json"] == ["+0300", True]


def test_modules_that_arrive_later_can_be_imported(server: Server) -> None:
    assert server.run("import uploaded").error
    (server.home / "uploaded.py").write_text("value = 1")
    server.run("import os, site; os.makedirs(site.USER_SITE); open(site.USER_SITE + '/installed.py', 'w').close()")
    assert server.run("import installed, uploaded; uploaded.value").text == "1"
