"""usage: make_image.py TAG ROOT CMD... > image.tar

Writes a one-layer container image whose files are the folder ROOT and whose entry point is CMD.
"""

import hashlib
import io
import json
import platform
import sys
import tarfile

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def open_to_all(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """ROOT often comes from mktemp, whose mode would lock non-root users out of the image."""
    if entry.name == ".":
        entry.mode = 0o755
    return entry


def pack(root: str) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(root, ".", filter=open_to_all)
    return buffer.getvalue()


def image_files(tag: str, layer: bytes, entrypoint: list[str]) -> dict[str, bytes]:
    config = {
        "os": "linux",
        "architecture": ARCHITECTURES[platform.machine()],
        "config": {"Entrypoint": entrypoint, "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"]},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    return {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    tag, root, *entrypoint = sys.argv[1:]
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
        for name, data in image_files(tag, pack(root), entrypoint).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    main()
