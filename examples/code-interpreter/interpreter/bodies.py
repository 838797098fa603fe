"""Parses and checks the bodies of requests."""

import json
from dataclasses import dataclass

from .refusal import Refusal

LANGUAGES = {"python": "python", "python3": "python", "py": "python", "bash": "bash", "sh": "bash", "shell": "bash"}
# Linux starts no program while one variable is longer than this.
MAX_VARIABLE_BYTES = 128 * 1024 - 1


@dataclass(frozen=True)
class Execute:
    code: str
    context_id: str | None
    language: str
    env: dict[str, str]


@dataclass(frozen=True)
class NewContext:
    language: str
    cwd: str


def parse_execute(body: bytes) -> Execute:
    fields = _object(body)
    code, context_id = _text(fields, "code"), _text(fields, "context_id") or None
    if code is None:
        raise Refusal("code is required")
    if context_id and fields.get("language"):
        raise Refusal("give context_id or language, not both")
    code = code.removeprefix("\ufeff").replace("\r\n", "\n")
    return Execute(code, context_id, _language(fields), _env(fields.get("env_vars")))


def parse_new_context(body: bytes) -> NewContext:
    fields = _object(body or b"{}")
    return NewContext(_language(fields), _text(fields, "cwd") or ".")


def _object(body: bytes) -> dict[str, object]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise Refusal("the body must be a JSON object")
    return fields


def _text(fields: dict[str, object], name: str) -> str | None:
    value = fields.get(name)
    return None if value is None else _checked(value, name)


def _checked(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise Refusal(f"{what} must be a string")
    if "\0" in value:
        raise Refusal(f"{what} holds a NUL character")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise Refusal(f"{what} holds half of a surrogate pair") from None
    return value


def _language(fields: dict[str, object]) -> str:
    name = (_text(fields, "language") or "").strip().lower() or "python"
    if name not in LANGUAGES:
        raise Refusal(f"this image has no kernel for the language {name[:40]!r}; it runs python and bash")
    return LANGUAGES[name]


def _env(variables: object) -> dict[str, str]:
    if variables is None:
        return {}
    if not isinstance(variables, dict):
        raise Refusal("env_vars must be an object of strings")
    for name, value in variables.items():
        what = f"the variable {name[:40]!r} in env_vars"
        if not name or "=" in name:
            raise Refusal(f"{what} needs a name, without '='")
        if len(f"{_checked(name, what)}={_checked(value, what)}".encode()) > MAX_VARIABLE_BYTES:
            raise Refusal(f"{what} is longer than 128 KiB")
    return variables
