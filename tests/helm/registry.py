"""A private image registry with TLS, which pods and nodes can reach, and one function in it."""

import base64
import hashlib
import io
import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
import tarfile
import urllib.request
from pathlib import Path

from commands import REPO, eventually
from servers import accepts

HOST = "10.200.0.1"
LOGIN = base64.b64encode(b"porch:functions").decode()
# That password, as bcrypt hashes it.
HTPASSWD = "porch:$2b$04$7gqId/cdMWbEYjg0x/qZuufay0ndVMejvLVoWBdVyMA.FaTT0Vexe\n"
OCI = "application/vnd.oci.image"


class Registry:
    def __init__(self, bed, authority):
        with socket.create_server((HOST, 0)) as spare:
            port = spare.getsockname()[1]
        self.name = f"{HOST}:{port}"
        self.docker_config = json.dumps({"auths": {self.name: {"auth": LOGIN}}})
        self.tls = ssl.create_default_context(cadata=authority.certificate)

        folder = bed.folder / "registry"
        folder.mkdir()
        config = {
            "version": "0.1",
            "storage": {"inmemory": {}},
            "auth": {"htpasswd": {"realm": "test", "path": "htpasswd"}},
            "http": {"addr": self.name, "tls": {"certificate": "tls.crt", "key": "tls.key"}},
        }
        files = authority.issue(HOST, kind="IP") | {"htpasswd": HTPASSWD, "config.yml": json.dumps(config)}
        for name, text in files.items():
            (folder / name).write_text(text)
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(["docker-registry", "serve", "config.yml"], cwd=folder, stdout=log, stderr=log)
        bed.afterwards.callback(process.wait)
        bed.afterwards.callback(process.kill)

        for_nodes = Path(os.environ["CLUSTER_STATE"], "registries", self.name)
        for_nodes.mkdir(parents=True)
        bed.afterwards.callback(shutil.rmtree, for_nodes)
        (for_nodes / "hosts.toml").write_text(f'[host."https://{self.name}"]\nca = "{authority.file}"\n')
        eventually("the registry", lambda: accepts(HOST, port))

    def call(self, method, url, body=b"", kind="application/octet-stream"):
        headers = {"Authorization": f"Basic {LOGIN}", "Content-Type": kind}
        request = urllib.request.Request(url, body, headers, method=method)
        with urllib.request.urlopen(request, context=self.tls, timeout=120) as reply:
            return reply.headers

    def push(self, repository, tag, *entrypoint):
        """Stores busybox with this entry point."""
        base = f"https://{self.name}/v2/{repository}"
        root = Path(os.environ["CLUSTER_STATE"], "base")
        command = [sys.executable, REPO / "deploy/local/lib/make_image.py", repository, root, *entrypoint]
        packed = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout

        def upload(file, kind):
            with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
                blob = archive.extractfile(file).read()
            digest = f"sha256:{hashlib.sha256(blob).hexdigest()}"
            self.call("PUT", f"{self.call('POST', f'{base}/blobs/uploads/')['Location']}&digest={digest}", blob)
            return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(blob)}

        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": upload("config.json", "config.v1+json"),
            "layers": [upload("layer.tar", "layer.v1.tar")],
        }
        self.call("PUT", f"{base}/manifests/{tag}", json.dumps(manifest).encode(), manifest["mediaType"])
