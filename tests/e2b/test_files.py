import random

import pytest
from bed import until
from e2b import FileNotFoundException, FileType


def test_text_and_bytes_come_back_as_they_went(sandbox, folder):
    text, data = "\ufeffzwölf\r\n", random.Random(1).randbytes(5 << 20)
    assert sandbox.files.write(f"{folder}/a b&c/ü%20.txt", text).name == "ü%20.txt"
    sandbox.files.write(f"{folder}/data", data, gzip=False)
    sandbox.files.write_files([{"path": f"{folder}/one", "data": "1"}, {"path": f"{folder}/two", "data": b"2"}])
    assert sandbox.files.read(f"{folder}/a b&c/ü%20.txt", format="bytes") == text.encode()
    assert b"".join(sandbox.files.read(f"{folder}/data", format="stream")) == data
    assert sandbox.commands.run("cat one two", cwd=folder).stdout == "12"


def test_compressed_transfers_pass(sandbox, folder):
    sandbox.files.write(f"{folder}/text", "line\n" * 10_000, gzip=True)
    assert sandbox.files.read(f"{folder}/text", gzip=True) == "line\n" * 10_000


def test_files_are_listed_moved_and_removed(sandbox, folder):
    assert sandbox.files.make_dir(f"{folder}/sub") and not sandbox.files.make_dir(f"{folder}/sub")
    sandbox.files.write(f"{folder}/old", "abc")
    sandbox.files.rename(f"{folder}/old", f"{folder}/sub/new")
    entries = sandbox.files.list(folder, depth=2)
    assert [(entry.name, entry.type) for entry in entries] == [("sub", FileType.DIR), ("new", FileType.FILE)]
    assert sandbox.files.get_info(f"{folder}/sub/new").size == 3
    sandbox.files.remove(folder)
    assert not sandbox.files.exists(folder)
    with pytest.raises(FileNotFoundException):
        sandbox.files.read(f"{folder}/sub/new")


def test_a_folder_is_watched(sandbox, folder):
    sandbox.files.make_dir(folder)
    watch = sandbox.files.watch_dir(folder)
    sandbox.files.write(f"{folder}/new", "")
    until(lambda: "new" in [event.name for event in watch.get_new_events()])
    watch.stop()


def test_a_signed_url_reads_and_writes_its_file_with_no_token(sandbox, way, folder):
    path = f"{folder}/a+b ü.html"
    url = sandbox.upload_url(path, use_signature_expiration=600)
    way.web.post(url, files={"file": (f"{folder}/other", b"<script>1</script>")}).raise_for_status()
    assert [entry.path for entry in sandbox.files.list(folder)] == [path]

    response = way.web.get(sandbox.download_url(path, user="user"))
    assert response.content == b"<script>1</script>"
    assert response.headers["Content-Disposition"] == "attachment; filename*=UTF-8''a%2Bb%20%C3%BC%2Ehtml"
    assert response.headers["Content-Security-Policy"].startswith("sandbox;")
    assert response.headers["Access-Control-Allow-Origin"] == "*"
    assert way.web.options(url).status_code == 204


def test_a_signed_url_does_nothing_else(sandbox, way, folder):
    sandbox.files.write(f"{folder}/a", "a")
    url = sandbox.download_url(f"{folder}/a", use_signature_expiration=600)
    assert way.web.get(f"{url}&path=/etc/passwd").text == "a"
    for changed in [url.replace("%2Fa&", "%2Fb&"), f"{url}0", f"{url}&username=root", url.split("&")[0]]:
        assert way.web.get(changed).status_code == 401
    assert way.web.post(url, files={"file": b"b"}).status_code == 401
    expired = way.web.get(sandbox.download_url(f"{folder}/a", use_signature_expiration=-10))
    assert (expired.status_code, expired.json()["message"]) == (401, "signature is already expired")


def test_each_signed_url_finds_its_own_sandbox(shared, private, way, folder):
    sandboxes = [way.connect(shared), way.connect(private)]
    for sandbox in sandboxes:
        sandbox.files.write(folder, sandbox.sandbox_id)
    assert [way.web.get(it.download_url(folder)).text for it in sandboxes] == [it.sandbox_id for it in sandboxes]
