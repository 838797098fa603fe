"""A member of a team, who is no admin, at each step of being let in. The kubeconfig impersonates that user."""

import json
import re

from commands import expect, expect_in, settled
from report import check

USER = "developer"
AS_MEMBER = "warmpod --kubeconfig member.json"


def check_member_without_login(laptop, team, pool):
    (laptop.folder / "member.json").write_text(json.dumps(laptop.member(USER, team)))
    with check("a user who may not sign in is told which binding to ask for, though an admin has signed in here"):
        expect_in("--clusterrole=warmpod-login", laptop.refusal(f"{AS_MEMBER} acquire {pool}"))


def check_member_without_rights(laptop, team, pool):
    with check("signing in gives no right on any pool, and `doctor` says which binding would"):
        settled(lambda: expect_in("FORBIDDEN", laptop.refusal(f"{AS_MEMBER} acquire {pool}")))
        expect_in("FORBIDDEN", laptop.refusal(f"{AS_MEMBER} pools"))
        advice = rf"kubectl -n {team} create rolebinding .*--clusterrole=warmpod-caller"
        assert re.search(advice, said := laptop.refusal(f"{AS_MEMBER} doctor {pool}")), said


def check_member_with_rights(laptop, team, pool):
    with check("a member runs a command in the context's namespace, and holds the lease under their own name"):
        pod = settled(lambda: laptop.run(f"{AS_MEMBER} run {pool} -- warmpod exec -- hostname")).strip()
        # Each replica remembers a refusal for 2 s, so an earlier try may have got a lease and then failed.
        lease = laptop.json(f"warmpod -n {team} leases --all --holder {USER}")["leases"][-1]
        expect((lease["pod"]["name"], lease["state"]), (pod, "RELEASED"))
        settled(lambda: expect(laptop.run(f"{AS_MEMBER} pools -o name").split(), [pool]))

    with check("a member is refused in another namespace, and in all of them at once"):
        for words in (f"-n default acquire {pool}", "-n default pools", "pools -A"):
            expect_in("FORBIDDEN", laptop.refusal(f"{AS_MEMBER} {words}"))

    with check("`--context` and KUBECONFIG choose the user too, and the current context stays the admin"):
        laptop.add_contexts(laptop.member(USER, team))
        for command, user in (
            (f"warmpod --context {team}", USER),
            ("KUBECONFIG=member.json warmpod", USER),
            (f"warmpod -n {team}", "admin"),
        ):
            expect_in(f"knows you as {user}\n", laptop.attempt(f"{command} doctor").stdout)
