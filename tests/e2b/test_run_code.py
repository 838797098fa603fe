import asyncio
import base64

import pytest
from bed import PATIENCE, create_patiently
from e2b import SandboxException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox


@pytest.fixture(scope="module")
def interpreter():
    with create_patiently(Sandbox, envs={"FROM_CREATE": "yes"}) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(interpreter, way):
    return way.connect(interpreter)


def test_state_is_kept_and_output_is_streamed(sandbox):
    sandbox.run_code("import os, sys; x = 6")
    lines = []
    code = "print(os.environ['FROM_CREATE'], os.environ['NOW']); print('oh', file=sys.stderr); x * 7"
    execution = sandbox.run_code(code, envs={"NOW": "too"}, on_stdout=lambda message: lines.append(message.line))
    assert (execution.text, "".join(lines), "".join(execution.logs.stderr)) == ("42", "yes too\n", "oh\n")


def test_a_figure_arrives_as_a_png(interpreter):
    (figure,) = interpreter.run_code("import matplotlib.pyplot as plt; plt.plot([1, 4, 9]); plt.show()").results
    assert base64.b64decode(figure.png).startswith(b"\x89PNG\r\n\x1a\n")


def test_an_error_has_its_name_and_its_traceback(sandbox):
    error = sandbox.run_code("def f():\n    return 1 / 0\nf()").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in error.traceback


def test_a_timeout_interrupts_the_code_and_keeps_the_state(sandbox):
    sandbox.run_code("import time; kept = 1")
    with pytest.raises(TimeoutException):
        sandbox.run_code("time.sleep(3600)", timeout=1)
    assert sandbox.run_code("kept", timeout=PATIENCE).text == "1"


def test_a_context_has_a_state_of_its_own(interpreter):
    interpreter.run_code("outer = 1")
    context = interpreter.create_code_context(cwd="/tmp")
    code = "import os; inner = 1; os.getcwd() == '/tmp' and 'outer' not in dir()"
    assert interpreter.run_code(code, context=context).text == "True"
    assert context.id in [other.id for other in interpreter.list_code_contexts()]
    interpreter.restart_code_context(context)
    assert interpreter.run_code("inner", context=context).error.name == "NameError"
    interpreter.remove_code_context(context)
    assert context.id not in [other.id for other in interpreter.list_code_contexts()]


def test_code_and_files_meet_in_async_calls(interpreter, way):
    async def main():
        sandbox = await AsyncSandbox.connect(interpreter.sandbox_id, proxy=way.proxy)
        await sandbox.files.write("numbers.txt", "1 2 3")
        assert (await sandbox.run_code("sum(map(int, open('numbers.txt').read().split()))")).text == "6"
        assert await sandbox.list_code_contexts()

    asyncio.run(main())


def test_a_pool_with_no_interpreter_says_so(shared):
    with pytest.raises(SandboxException, match="run_code needs a pool whose image has a code interpreter"):
        Sandbox.connect(shared.sandbox_id).run_code("1")
