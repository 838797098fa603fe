"""A pod's files, with the real agent, straight and through the gateway."""

import asyncio
import hashlib
import io
import os
import random
import time
import tracemalloc
import uuid
from datetime import datetime, timedelta, timezone

import pytest
from bed import PATIENCE, until

import warmpod


@pytest.fixture
def folder():
    return f"/tmp/{uuid.uuid4()}"


@pytest.mark.parametrize("name", ["plain", "a b+c%20&d=e#f?.txt", 'é\n"\\', "-rf"])
def test_text_and_bytes_come_back_as_they_were(pod, folder, name):
    path = f"{folder}/deep/{name}"
    for text in ("\ufeffé\r\n\0", ""):
        pod.files.write(path, text)
        assert pod.files.read(path) == text
    pod.files.write(path, b"\xff\xe9")
    assert pod.files.read_bytes(path) == pod.run(["cat", path]).stdout_bytes == b"\xff\xe9"
    assert pod.files.read(path, encoding="latin-1") == "ÿé"
    with pytest.raises(UnicodeDecodeError):
        pod.files.read(path)


def test_content_may_be_an_open_file_or_an_iterable(pod, folder):
    for content in (io.BytesIO(b"ab"), io.StringIO("ab"), [b"a", b"", "b"], bytearray(b"ab")):
        pod.files.write(f"{folder}/a", content)
        pod.files.write(f"{folder}/b", pod.files.stream(f"{folder}/a"))
        assert pod.files.read(f"{folder}/b") == "ab"
    for content in (None, 1, {"a": "b"}, [1]):
        with pytest.raises(warmpod.InvalidArgument, match="must be text"):
            pod.files.write(f"{folder}/a", content)


def test_an_upload_that_fails_leaves_the_old_file(pod, folder):
    def pieces():
        yield bytes(100_000)
        raise ConnectionError("mine")

    pod.files.write(folder, "old")
    with pytest.raises(ConnectionError, match="mine"):
        pod.files.write(folder, pieces())
    assert pod.files.read(folder) == "old"


def test_the_caller_may_pause_in_a_file_for_longer_than_the_pod_may(both_ways, folder, monkeypatch):
    monkeypatch.setattr("warmpod._gateway._timeout", lambda _: 0.2)

    def pieces():
        yield bytes(100_000)
        time.sleep(1)
        yield b"a"

    both_ways["gateway"].files.write(folder, pieces())
    assert both_ways["direct"].files.stat(folder).size == 100_001


def test_a_file_over_the_gateways_usual_limit_moves_in_constant_memory(pod, folder, tmp_path):
    source, copy, block = tmp_path / "source", tmp_path / "copy", random.Random(1).randbytes(1_000_003)
    source.write_bytes(block * 70)
    source.chmod(0o750)
    tracemalloc.start()
    try:
        pod.files.upload(source, folder)
        pod.files.download(folder, copy)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 16 << 20
    assert hashlib.sha256(copy.read_bytes()).digest() == hashlib.sha256(block * 70).digest()
    assert pod.files.stat(folder).mode == 0o750
    with pytest.raises(warmpod.ResponseTooLarge, match="67108864"):
        pod.files.read(folder)
    pod.files.remove(folder)
    source.unlink()
    copy.unlink()


def test_a_download_replaces_a_file_only_with_a_whole_one(pod, folder, tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    with pytest.raises(warmpod.FileNotFound):
        pod.files.download(folder, link)
    pod.files.write(folder, "newer")
    with pytest.raises(warmpod.ResponseTooLarge):
        pod.files.download(folder, link, max_size=4)
    assert target.read_text() == "old"
    pod.files.download(folder, link, max_size=5)
    assert (target.read_text(), target.stat().st_mode & 0o777, link.is_symlink()) == ("newer", 0o600, True)
    for place, kind in [
        (tmp_path, IsADirectoryError),
        (f"{tmp_path}/new/", IsADirectoryError),
        (f"{target}/", OSError),
        (tmp_path / "no/where", FileNotFoundError),
    ]:
        with pytest.raises(kind, match=str(place)):
            pod.files.download(folder, place)
    assert sorted(os.listdir(tmp_path)) == ["link", "target"]


def test_folders_are_made_listed_moved_and_removed(pod, folder):
    files = pod.files
    for _ in range(2):
        files.make_dir(f"{folder}/a/b")
    files.write(f"{folder}/a/c", "123", mode=0o640)
    files.move(f"{folder}/a", f"{folder}/z")
    pod.run(["ln", "-s", f"{folder}/z/c", f"{folder}/link"], check=True)
    listed = [(entry.name, entry.is_dir, entry.symlink_target) for entry in files.list(folder, depth=2)]
    assert listed == [("link", False, f"{folder}/z/c"), ("z", True, None), ("b", True, None), ("c", False, None)]
    assert files.list(f"{folder}/z/b") == []
    info = files.stat(f"{folder}/z/c")
    assert (info.path, info.size, info.mode, info.owner) == (f"{folder}/z/c", 3, 0o640, "root")
    assert abs(info.modified_at - datetime.now(timezone.utc)) < timedelta(hours=1)
    with pytest.raises(warmpod.WarmpodError, match="z/c"):
        files.make_dir(f"{folder}/z/c")
    assert files.exists(folder) and not files.exists(f"{folder}/z/c/d")
    for _ in range(2):
        files.remove(folder)
    assert not files.exists(folder)


def test_a_missing_file_and_a_bad_path_are_named(pod, folder):
    files = pod.files
    for call in (files.read, files.stat, files.list, lambda path: files.move(path, "a")):
        with pytest.raises(FileNotFoundError, match=folder) as caught:
            call(folder)
        assert caught.type is warmpod.FileNotFound
    with pytest.raises(warmpod.FileNotFound), files.watch(folder):
        pass
    for call in (lambda: files.read("/tmp"), lambda: files.write("/tmp", bytes(8 << 20))):
        with pytest.raises(warmpod.InvalidArgument, match="/tmp"):
            call()
    for path in ("", "a\0", None):
        with pytest.raises(warmpod.InvalidArgument, match="a path"):
            files.remove(path)


def test_another_user_has_its_own_home(pod):
    name, files = str(uuid.uuid4()), pod.files.as_user("user")
    files.write(name, "mine")
    assert (files.stat(name).path, files.stat(name).owner) == (f"/home/user/{name}", "user")
    assert pod.run(["cat", name], user="user").stdout == "mine" and not pod.files.exists(name)


def test_a_watch_sees_what_happens_in_its_block(pod, folder):
    pod.files.make_dir(f"{folder}/deep")
    with pod.files.watch(folder, recursive=True, timeout=PATIENCE) as events:
        pod.run(f"touch {folder}/deep/a; rm {folder}/deep/a", check=True)
        assert next(events) == warmpod.FileEvent(name="deep/a", type="CREATE")
        assert warmpod.FileEvent(name="deep/a", type="REMOVE") in events
    with pod.files.watch(folder, timeout=0.1) as events:
        assert list(events) == []


def test_a_watch_keeps_what_came_before_its_timeout_for_a_busy_caller(pod, folder):
    pod.files.make_dir(folder)

    def read_late():
        with pod.files.watch(folder, timeout=0.5) as events:
            pod.run(f"mkdir {folder}/a; rmdir {folder}/a; sleep 0.6", check=True)
            return [(event.type, event.name) for event in events]

    until("a command is in time for its watch", lambda: read_late() == [("CREATE", "a"), ("REMOVE", "a")])


def test_the_asynchronous_client_does_the_same(both_ways, folder, tmp_path):
    async def main():
        async with warmpod.AsyncClient() as client, client.lease("agents", key=both_ways["direct"].lease.key) as pod:
            await pod.files.write(f"{folder}/a", iter(["a", "b"]))
            await pod.files.write(f"{folder}/b", pod.files.stream(f"{folder}/a"))
            await pod.files.download(f"{folder}/b", tmp_path / "b")
            await pod.files.upload(tmp_path / "b", f"{folder}/c")
            async with pod.files.watch(folder) as events:
                await pod.files.remove(f"{folder}/a")
                return await anext(events), await pod.files.read(f"{folder}/c")

    assert asyncio.run(main()) == (warmpod.FileEvent(name="a", type="REMOVE"), "ab")
