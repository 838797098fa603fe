"""Seeded property tests of the parts that need no kernel."""

import json
import os
import random

import pytest
from interpreter import events
from interpreter.bodies import parse_execute, parse_new_context
from interpreter.refusal import Refusal
from interpreter.unsent import Unsent

SEED = int(os.environ.get("WARMPOD_SEED", "1"))
WORDS = ["", "python", " Bash\n", "r", "A", "a=b", "\0", "\ud800", "é\u2028", "1 + 1"]


def any_value(dice: random.Random) -> object:
    variables = {dice.choice(WORDS): dice.choice([*WORDS, 1, None]) for _ in range(dice.randrange(3))}
    return dice.choice([None, None, 0, True, [], variables, variables, *dice.sample(WORDS, 5)])


def test_a_body_is_refused_or_fit_to_run() -> None:
    dice, accepted = random.Random(SEED), 0
    for _ in range(10_000):
        names = dice.sample(["code", "context_id", "language", "env_vars", "cwd"], dice.randrange(5))
        body = bytearray(json.dumps({name: any_value(dice) for name in names}).encode())
        if dice.random() < 0.3:
            body[dice.randrange(len(body))] = dice.randrange(256)
        try:
            assert b"\0" not in os.fsencode(parse_new_context(bytes(body)).cwd)
            asked = parse_execute(bytes(body))
        except Refusal as refusal:
            assert refusal.status == 400 and str(refusal).encode()
            continue
        accepted += 1
        assert asked.language in ("python", "bash") and b"\0" not in asked.code.encode()
        assert all(
            name and "=" not in name and b"\0" not in (name + value).encode() for name, value in asked.env.items()
        )
    assert accepted > 200


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"[" * 100_000, "not JSON"),
        (b"[]", "must be a JSON object"),
        (b"{}", "code is required"),
        (b'{"code": "", "context_id": "a", "language": "bash"}', "not both"),
        (b'{"code": "", "env_vars": {"N": 1}}', "'N' in env_vars must be a string"),
        (b'{"code": "", "env_vars": {"N": "%s"}}' % (b"x" * (128 << 10)), "longer than 128 KiB"),
    ],
    ids=range(6),
)
def test_a_refusal_names_its_cause(body: bytes, message: str) -> None:
    with pytest.raises(Refusal, match=message):
        parse_execute(body)


def test_unsent_output_is_given_in_order_or_counted() -> None:
    dice = random.Random(SEED)
    for _ in range(100):
        unsent, written = Unsent(), ""
        for _ in range(dice.randrange(1, 40)):
            stream = dice.choice(["stdout", "stderr"])
            piece = (dice.choice("abc") if stream == "stdout" else dice.choice("ABC")) * dice.randrange(1, 30_000)
            written += piece
            unsent.add(events.text(stream, piece))
            unsent.keep_newest(size=200_000, events=10)
        taken = unsent.take()
        dropped = int(taken.pop(0)["text"].split()[2]) if taken[0]["text"].startswith("[") else 0
        assert "".join(event["text"] for event in taken) == written[dropped:]
        assert all(event["text"].islower() == (event["type"] == "stdout") for event in taken)
        assert len(written) - dropped <= 200_000 and len(taken) <= 10 and unsent.take() == []
