"""Text is streamed, whole, and in bounded memory."""

import itertools
import time

import pytest
from bed import Reply, Server, resident_mib, until


def test_output_arrives_while_the_code_runs(server: Server) -> None:
    code = "import os, sys, time\nprint('out')\nprint('err', file=sys.stderr)\nwhile not os.path.exists('go'): time.sleep(0.01)"
    with server.start(code) as events:
        early = Reply(list(itertools.islice((event for event in events if "text" in event), 2)))
        assert (early.stdout, early.stderr) == ("out\n", "err\n")
        (server.home / "go").touch()
        assert Reply(list(events)).error is None


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print('no newline', end='')", "no newline"),
        ("print('a\\u2028b\\x85c\\n\\n')", "a\u2028b\x85c\n\n\n"),
        ("print('€' * 100_000)", "€" * 100_000 + "\n"),
        ("import sys; sys.stdout.buffer.write(b'\\xff \\xe2\\x82');", "\ufffd \ufffd"),
        ("import os; os.system('echo child; cat');", "child\n"),
        ("word = 'shell'\n!echo {word}", "shell\n"),
        ("import ctypes; ctypes.CDLL(None).puts(b'from C');", "from C\n"),
        ("import multiprocessing as m; p = m.Process(target=print, args=['fork']); p.start(); p.join()", "fork\n"),
        ("import sys; print('closing'); sys.stdout.close()", "closing\n"),
    ],
    ids=range(9),
)
def test_all_output_belongs_to_its_call(server: Server, code: str, expected: str) -> None:
    assert server.run(code).stdout == expected
    assert server.run("print('next')").stdout == "next\n"


def test_a_slow_reader_loses_nothing(server: Server) -> None:
    code = "for n in range(1500): print(n, 'x' * 5000); display({'text/plain': f'{n} ' + 'y' * 5000}, raw=True)"
    with server.start(code) as events:
        time.sleep(1)
        reply = Reply(list(events))
    assert reply.stdout == "".join(f"{n} {'x' * 5000}\n" for n in range(1500))
    assert [int(result["text"].split()[0]) for result in reply.results] == list(range(1500))


@pytest.mark.parametrize("write", ["print(piece)", "display({'text/plain': piece}, raw=True)"])
def test_endless_output_waits_for_its_reader_and_is_not_kept(server: Server, write: str) -> None:
    pids = server.process.pid, server.run("import os; os.getpid()").text
    before = [resident_mib(pid) for pid in pids]
    with server.start(f"for n in range(500):\n  piece = str(n % 10) * 200_000\n  {write}") as events:
        time.sleep(1)
        peaks, received = before, 0
        for event in events:
            received += len(event.get("text", ""))
            peaks = [max(peak, resident_mib(pid)) for peak, pid in zip(peaks, pids)]
    assert received >= 100_000_000
    assert all(peak - start < 40 for peak, start in zip(peaks, before)), (before, peaks)


def test_the_next_call_gets_the_end_of_background_output_and_a_count_of_the_rest(server: Server) -> None:
    script = "until [ -e begin ]; do sleep 0.05; done; yes | head -c 3000000; echo end; touch written"
    server.run(f"import subprocess; background = subprocess.Popen({script!r}, shell=True)")
    (server.home / "begin").touch()
    until((server.home / "written").exists)
    reply = server.run("background.wait()")
    assert reply.stdout.endswith("y\nend\n") and len(reply.stdout) < 1_200_000
    assert f"Dropped {3_000_004 - len(reply.stdout)} characters" in reply.stderr
