import asyncio

from bed import LONG, PATIENCE
from e2b import AsyncSandbox, PtySize


def test_a_whole_life(way):
    async def main():
        async with await AsyncSandbox.create(timeout=LONG, proxy=way.proxy) as sandbox:
            results = await asyncio.gather(*(sandbox.commands.run(f"echo {number}") for number in range(20)))
            assert [int(result.stdout) for result in results] == list(range(20))

            events = asyncio.Queue()
            watch = await sandbox.files.watch_dir("/home/user", events.put_nowait)
            await sandbox.files.write("note", "text")
            while (await asyncio.wait_for(events.get(), PATIENCE)).name != "note":
                pass
            await watch.stop()
            assert await sandbox.files.read("/home/user/note") == "text"

            seen = []
            terminal = await sandbox.pty.create(PtySize(rows=24, cols=80), seen.append)
            await sandbox.pty.send_stdin(terminal.pid, b"echo $((6 * 7)); exit\n")
            await terminal.wait()
            assert b"42" in b"".join(seen)

            (newest,) = await AsyncSandbox.list(limit=1, proxy=way.proxy).next_items()
            assert newest.sandbox_id == sandbox.sandbox_id
        assert not await sandbox.is_running()

    asyncio.run(main())
