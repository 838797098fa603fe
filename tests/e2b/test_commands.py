import pytest
from e2b import CommandExitException, NotFoundException, PtySize, TimeoutException


def test_a_command_gives_its_output_and_its_exit_code(sandbox):
    result = sandbox.commands.run('echo "$GREETING" $MORE; pwd; id -un >&2', envs={"MORE": "✓"}, cwd="/tmp")
    assert (result.stdout, result.stderr) == ("grüß 'dich' ✓\n/tmp\n", "user\n")
    with pytest.raises(CommandExitException) as failure:
        sandbox.commands.run("exit 3")
    assert failure.value.exit_code == 3


def test_output_arrives_while_the_command_waits_for_input(sandbox):
    command = sandbox.commands.run("echo ready; read line; echo got $line", background=True, stdin=True)

    def answer(text):
        if "ready" in text:
            sandbox.commands.send_stdin(command.pid, "it\n")

    assert command.wait(on_stdout=answer).stdout == "ready\ngot it\n"


def test_a_command_outlives_its_stream_and_can_be_joined_and_killed(sandbox):
    command = sandbox.commands.run("sleep 600", background=True)
    command.disconnect()
    assert command.pid in [process.pid for process in sandbox.commands.list()]
    joined = sandbox.commands.connect(command.pid)
    assert sandbox.commands.kill(command.pid)
    with pytest.raises(CommandExitException):
        joined.wait()
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(999_999)


def test_a_command_times_out(sandbox):
    with pytest.raises(TimeoutException):
        sandbox.commands.run("sleep 30", timeout=1)


def test_a_terminal_takes_keys_and_a_new_size(sandbox):
    terminal, seen = sandbox.pty.create(PtySize(rows=24, cols=80)), []
    sandbox.pty.resize(terminal.pid, PtySize(rows=31, cols=101))
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    assert terminal.wait(on_pty=seen.append).exit_code == 0
    assert b"31 101" in b"".join(seen)
