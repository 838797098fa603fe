"""Checks that a release's links are closed: TLS on each, and each NATS user held to its own subjects."""

from commands import attempt, expect, expect_in, kubectl
from release import SERVICES
from report import check
from servers import nats_says, postgres_says

CURL_TIMEOUT = 28
# Who may send or read each. Nobody else may.
PUBLISHERS = {
    "warmpod.facts.pool": {"watcher"},
    "warmpod.facts.census": {"watcher"},
    "warmpod.facts.view": {"watcher"},
    "warmpod.facts.observed": {"watcher", "evictor"},
    "warmpod.facts.verified": {"prober"},
    "warmpod.facts.silent": {"prober"},
    "warmpod.facts.verdict": {"evictor"},
    "warmpod.facts.vanished": {"evictor"},
    "warmpod.changes.demand": {"cache"},
    "$JS.API.CONSUMER.MSG.NEXT.WARMPOD_FACTS.cache": {"cache"},
    "$JS.API.CONSUMER.MSG.NEXT.WARMPOD_CHANGES.evictor": {"evictor"},
    "$JS.API.CONSUMER.CREATE.WARMPOD_FACTS.another": set(),
    "$JS.API.CONSUMER.DELETE.WARMPOD_CHANGES.evictor": {"evictor"},
    "$JS.API.STREAM.CREATE.WARMPOD_FACTS": {"cache"},
    "$JS.API.STREAM.UPDATE.WARMPOD_FACTS": set(),
    "$JS.API.STREAM.PURGE.WARMPOD_FACTS": set(),
    "_INBOX.cache.reply": set(),
}
SUBSCRIBERS = {
    "warmpod.changes.*": {"cache", "prober"},
    "warmpod.facts.*": set(),
    "_INBOX.cache.>": {"cache"},
    "_INBOX.>": set(),
}


def expect_no_plain_text(client, url):
    outcome = ("-o", "/dev/null", "-w", "%{num_connects} connection, status %{http_code}")
    done = attempt("kubectl", *client.inside("curl", "-s", "-m", "60", *outcome, url))
    expect(done.stdout, "1 connection, status 000")
    assert done.returncode != CURL_TIMEOUT


def check_servers_tls(release, ca):
    with check("every connection to PostgreSQL is encrypted, and a plain one is refused"):
        ours = "select bool_and(ssl) from pg_stat_ssl join pg_stat_activity using (pid) where usename = 'warmpod'"
        expect(release.sql(ours), "t")
        said = postgres_says(release.address("postgres"), release.secret("postgres")["password"], sslmode="disable")
        expect_in("no encryption", said)

    with check("NATS takes a password only over TLS, and only from the service that it belongs to"):
        address, passwords = release.address("nats"), release.secret("nats-users")
        tls = {"ca": ca, "host": release.host_of("nats")}
        expect(nats_says(address, "cache", passwords["cache"], **tls), "PONG")
        expect_in("Authorization Violation", nats_says(address, **tls))
        expect_in("Authorization Violation", nats_says(address, "watcher", passwords["cache"], **tls))
        assert nats_says(address, "cache", passwords["cache"]) != "PONG"


def check_nats_users(release):
    with check("NATS has refused the services nothing but the making of streams, which is the cache's"):
        log = kubectl("logs", "-n", release.namespace, f"{release.prefix}-nats-0").splitlines()
        assert log
        expect([line for line in log if "Violation" in line and "STREAM.CREATE" not in line], [])

    with check("each service's NATS user is held to its own subjects"):
        address, passwords = release.address("nats"), release.secret("nats-users")
        tls = {"ca": release.authority(), "host": release.host_of("nats")}

        def allowed(command):
            said = {user: nats_says(address, user, passwords[user], command=command, **tls) for user in SERVICES}
            assert all(answer == "PONG" or "Permissions Violation" in answer for answer in said.values()), said
            return {user for user in SERVICES if said[user] == "PONG"}

        expect({subject: allowed(f"PUB {subject} 0\r\n\r\n") for subject in PUBLISHERS}, PUBLISHERS)
        expect({subject: allowed(f"SUB {subject} 1\r\n") for subject in SUBSCRIBERS}, SUBSCRIBERS)
