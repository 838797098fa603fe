"""Seeded property tests of what reads an agent's replies. WARMPOD_SEED tries another seed."""

import json
import os
import random
import struct
from contextlib import suppress

import pytest

import warmpod
from warmpod._agent import frames, replies
from warmpod._agent.output import Captured, Unread

ROUNDS = 1000


@pytest.fixture
def chance():
    return random.Random(os.environ.get("WARMPOD_SEED", "1"))


def split(chance, data):
    cuts = sorted(chance.choices(range(len(data) + 1), k=chance.randrange(12)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def wire(frame):
    return struct.pack(">BI", 2 * frame.is_end, len(frame.body)) + frame.body


def some_frames(chance):
    return [frames.Frame(chance.random() < 0.3, chance.randbytes(chance.randrange(30))) for _ in range(5)]


def parse(pieces):
    """The frames, and whether the rest was refused."""
    parser, found = frames.Parser(), []
    try:
        for piece in pieces:
            parser.push(piece)
            found.extend(iter(parser.pop, None))
    except warmpod.BadReply:
        return found, True
    return found, False


def test_frames_come_out_whole_however_they_are_split_and_an_unfinished_one_never(chance):
    for _ in range(ROUNDS):
        sent = some_frames(chance)
        data = b"".join(map(wire, sent))
        assert parse(split(chance, data)) == (sent, False)
        assert parse(split(chance, data[: -chance.randint(1, len(wire(sent[-1])))])) == (sent[:-1], False)
        assert frames.message_frame(sent[0].body) == wire(sent[0]._replace(is_end=False))


def test_damaged_frames_give_only_what_was_sent_and_the_same_however_they_are_split(chance):
    refusals = 0
    for _ in range(ROUNDS):
        data = bytearray(b"".join(map(wire, some_frames(chance))))
        for _ in range(chance.randint(1, 4)):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 2, 255, chance.randrange(256)])
        found, is_refused = parse(split(chance, bytes(data)))
        assert data.startswith(b"".join(map(wire, found))) and (found, is_refused) == parse([bytes(data)])
        refusals += is_refused
    assert 0 < refusals < ROUNDS


def test_a_frame_over_the_limit_is_refused_by_its_head(chance):
    assert parse([struct.pack(">BI", 0, frames.FRAME_LIMIT)]) == ([], False)
    for length in [frames.FRAME_LIMIT + 1, *(chance.randrange(frames.FRAME_LIMIT + 1, 1 << 32) for _ in range(ROUNDS))]:
        assert parse([struct.pack(">BI", 0, length)]) == ([], True)


def test_text_is_the_same_however_its_bytes_are_split_and_the_streams_are_mixed(chance):
    parts = [*(character.encode() for character in "a\né€😀"), b"\xff", b"\xe2\x82", b"\xf0"]
    for _ in range(ROUNDS):
        sent = {stream: b"".join(chance.choices(parts, k=12)) for stream in ("stdout", "stderr")}
        waiting = {stream: split(chance, data) for stream, data in sent.items()}
        unread, captured, outputs = Unread(), Captured(), []
        while streams := [stream for stream in waiting if waiting[stream]]:
            unread.push(stream := chance.choice(streams), waiting[stream].pop(0))
            if chance.random() < 0.5 and (output := unread.pop(is_over=False)):
                outputs.append(output)
        while output := unread.pop(is_over=True):
            outputs.append(output)
        for output in outputs:
            captured.add(output, limit=1000)
        for stream, data in sent.items():
            text = "".join(output.text for output in outputs if output.stream == stream)
            assert text == getattr(captured.result(0), stream) == data.decode(errors="replace")


def test_a_message_with_any_part_replaced_gives_a_value_or_a_bad_reply(chance):
    junk = [None, True, -1, 2**70, 1e999, "", "-", "9" * 5000, "é\x1b\ud800", "signal: 0", [], [1], {}, {"pid": []}]
    entry = {"name": "a", "path": "/a", "size": "3", "mode": 420, "modifiedTime": "2027-01-02T03:04:05.123456789Z"}
    samples = [
        (replies.process_event, {"event": {"start": {"pid": 7}}}),
        (replies.process_event, {"event": {"data": {"stdout": "YQ=="}}}),
        (replies.process_event, {"event": {"end": {"exitCode": -1, "exited": False, "status": "signal: 9"}}}),
        (replies.process_info, {"pid": 7, "config": {"cmd": "a", "args": ["b"], "cwd": "/"}}),
        (replies.file_info, entry),
        (replies.file_event, {"filesystem": {"name": "a", "type": "EVENT_TYPE_WRITE"}}),
        (lambda body: replies.refusal(400, body, warmpod.FileNotFound), {"code": "not_found", "message": "a"}),
    ]

    def damaged(value):
        if isinstance(value, dict) and chance.random() < 0.9:
            key = chance.choice(list(value))
            return value | {key: damaged(value[key])}
        return chance.choice(junk)

    for read, sample in samples:
        assert read(sample)
        for _ in range(ROUNDS):
            with suppress(warmpod.BadReply):
                value = read(replies.parse(json.dumps(damaged(sample)).encode()))
                assert not isinstance(value, Exception) or (str(value).isprintable() and len(str(value)) < 600)


@pytest.mark.parametrize(
    ("end", "code"),
    [
        ({"exited": True}, 0),
        ({"exited": True, "exitCode": 3}, 3),
        ({"exitCode": -1, "status": "signal: 11"}, 139),
        ({"exitCode": -1, "status": "signal: 10"}, 138),
    ],
)
def test_an_end_gives_the_exit_code(end, code):
    assert replies.process_event({"event": {"end": end}}) == replies.Ended(code)
