"""The command with only a kubeconfig: its logins, and its tunnels to each kind of listener."""

import os
import stat
import subprocess

from commands import WARMPOD, attempt, eventually, expect, expect_in, get, kubectl, output, refusal, settled
from report import check

LOGINS = "--field-selector=spec.signerName=warmpod.dev/login"


class Laptop:
    def __init__(self, bed, namespace, **env):
        self.cache = bed.folder / "laptop"
        self.command = (WARMPOD, "-n", namespace)
        self.env = {"XDG_CACHE_HOME": str(self.cache), **env}

    def warmpod(self, *words, **options):
        return output(*self.command, *words, env=self.env, **options)

    def login(self):
        (file,) = (self.cache / "warmpod/logins").iterdir()
        return file


def request_of(token):
    uid = token.rpartition(".")[2]
    (name,) = (each["metadata"]["name"] for each in get("csr", LOGINS)["items"] if each["metadata"]["uid"] == uid)
    return name


def check_logins(bed, release, namespace):
    """Returns a last check, to be made later because a server remembers a login for 30 s."""
    laptop = Laptop(bed, namespace)
    ca = bed.folder / "login-ca.crt"
    ca.write_text(release.authority())
    address = release.address("gateway")
    api = get("-n", release.namespace, "service", release.prefix)["spec"]["clusterIP"]

    def status(token, host=release.host, ip=api, port=7070):
        """What a server answers to a token, dialled directly."""
        where = ("--cacert", ca, "--resolve", f"{host}:{port}:{ip}", f"https://{host}:{port}/v1/status")
        headers = f"Authorization: Bearer {token}\nwarmpod-lease: none"
        return int(attempt("curl", "-so/dev/null", "-w%{http_code}", "-m60", "-H@-", *where, stdin=headers).stdout)

    with check("commands share one login, in a file that only its user can read"):
        laptop.warmpod("pools")
        first = laptop.login().read_text()
        laptop.warmpod("pools")
        assert laptop.login().read_text() == first
        expect(stat.S_IMODE(laptop.login().stat().st_mode), 0o600)

    with check("the API and the gateway take a login, and nothing that can be read from its request"):
        secret, _, uid = first.removeprefix("wpl_").partition(".")
        assert secret not in kubectl("get", "csr", request_of(first), "-o", "json")
        gateway = (release.host_of("gateway"), address, 7080)
        expect((status(first), status(first, *gateway)), (200, 404))
        for forged in (f"wpl_{request_of(first).rpartition('-')[2]}.{uid}", f"wpl_{secret}.{uid[::-1]}", "wpl_."):
            expect((status(forged), status(forged, *gateway)), (401, 401))

    with check("a revoked login is replaced by the next command"):
        kubectl("delete", "csr", request_of(first))
        laptop.warmpod("pools")
        second = laptop.login().read_text()
        assert second != first

    with check("a running command replaces a login that has grown old, and its program goes on calling"):
        script = f'echo started && read -r _ && exec "{WARMPOD}" version'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": os.environ | laptop.env}
        running = bed.afterwards.enter_context(subprocess.Popen([*laptop.command, "connect", "--", "sh", "-c", script], **pipes))
        bed.afterwards.callback(running.kill)
        expect(running.stdout.readline(), "started\n")
        os.utime(laptop.login(), (0, 0))
        eventually("a new login", lambda: laptop.login().read_text() != second)
        expect_in("Server Version", running.communicate("\n", timeout=120)[0])
        expect(running.returncode, 0)

    return lambda: settled(lambda: expect(status(first), 401))


def check_own_certificates(bed, namespace, pool, ca):
    with check("with certificates of your own, the tunnel verifies them, and wants their CA"):
        stranger = Laptop(bed, namespace)
        expect_in("WARMPOD_CA_FILE", refusal(*stranger.command, "pools", env=stranger.env))
        file = bed.folder / "own-ca.crt"
        file.write_text(ca)
        expect_sandbox(Laptop(bed, namespace, WARMPOD_CA_FILE=str(file)), pool)


def expect_sandbox(laptop, pool):
    """Sends more than a tunnel's buffers hold through a command in a sandbox, and back."""
    text = "".join(f"{number}\n" for number in range(100_000))
    said = laptop.warmpod("run", pool, "--wait=120s", "--", WARMPOD, "exec", "-i", "--", "cat", stdin=text)
    assert said == text, f"{len(said)} of {len(text)} characters came back"
