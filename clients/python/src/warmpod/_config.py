"""Where warmpod is and who calls it: from arguments, else from variables, else from the pod's own files."""

from __future__ import annotations

import base64
import codecs
import json
import os
import re
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, TypedDict

import httpx

from ._options import Duration, seconds
from .errors import InvalidArgument

POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
POD_TOKEN_FILE = Path("/var/run/warmpod/token")
POD_CA_FILE = Path("/var/run/warmpod/ca.crt")


class ClientOptions(TypedDict, total=False):
    namespace: str | None
    token: str | None
    token_file: str | os.PathLike[str] | None
    """Read for every call, since a projected token is rotated."""
    ca_file: str | os.PathLike[str] | None
    """Trusted instead of the system's CAs."""
    gateway_url: str | None
    """Sends a held pod's `http` through the gateway, for a caller outside the cluster."""
    retry_for: Duration
    """How long a call is retried while warmpod is away; 10 s unless set."""
    traceparent: Callable[[], str | None] | None
    """Gives the W3C traceparent for each call."""


@dataclass(frozen=True)
class Config:
    url: str
    namespace: str
    token: str | Path | None = field(repr=False)
    tls: ssl.SSLContext
    gateway_url: str | None
    retry_for: float
    traceparent: Callable[[], str | None] | None

    def headers(self) -> httpx.Headers:
        """httpx's own type, whose repr hides the token."""
        headers = httpx.Headers()
        if self.token is not None:
            headers["authorization"] = f"Bearer {_read_token(self.token)}"
        if self.traceparent and (trace := self.traceparent()):
            headers["traceparent"] = trace
        return headers


class TokenAge:
    """Follows a token that a file may replace, and parses each one once."""

    def __init__(self, config: Config) -> None:
        self._source = config.token
        self._token = ""
        self._last_tenth: tuple[float, datetime] | None = None

    def imminent_expiry(self) -> datetime | None:
        """When the token expires, if it is in the last tenth of its life and no kubelet is about to replace it."""
        with suppress(AttributeError, InvalidArgument, LookupError, OverflowError, TypeError, ValueError):
            if (token := _read_token(self._source or "")) != self._token:
                self._token, self._last_tenth = token, None
                claims = _claims(token)
                if not (isinstance(self._source, Path) and "pod" in claims.get("kubernetes.io", {})):
                    start = claims["exp"] - (claims["exp"] - claims["iat"]) / 10
                    self._last_tenth = (start, datetime.fromtimestamp(claims["exp"], timezone.utc))
        return self._last_tenth[1] if self._last_tenth and time.time() > self._last_tenth[0] else None


def resolve(url: str | None, options: ClientOptions, environment: Mapping[str, str] = os.environ) -> Config:
    if unknown := sorted(options.keys() - ClientOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")

    def variable(name: str) -> str | None:
        return environment.get(f"WARMPOD_{name}", "").strip() or None

    in_pod = "KUBERNETES_SERVICE_HOST" in environment
    token = (
        options.get("token")
        or _path(options.get("token_file"))
        or variable("TOKEN")
        or _path(variable("TOKEN_FILE"))
        or _if_present(POD_TOKEN_FILE)
    )
    ca_file = _path(options.get("ca_file") or variable("CA_FILE")) or _if_present(POD_CA_FILE)
    scheme = "https" if ca_file else "http"
    url = _url(url or variable("URL") or ("warmpod.warmpod.svc:7070" if in_pod else "127.0.0.1:7070"), scheme)
    gateway_url = options.get("gateway_url") or variable("GATEWAY_URL")
    gateway_url = _url(gateway_url, scheme) if gateway_url else None
    namespace = options.get("namespace") or variable("NAMESPACE") or (_own_namespace(token) if in_pod else None)
    return Config(
        url=url,
        namespace=namespace or "default",
        token=token,
        tls=_tls(ca_file, needed=any(link.startswith("https:") for link in (url, gateway_url or ""))),
        gateway_url=gateway_url,
        retry_for=seconds("retry_for", options.get("retry_for", 10)),
        traceparent=options.get("traceparent"),
    )


def _path(path: str | os.PathLike[str] | None) -> Path | None:
    return Path(path).expanduser().absolute() if path else None


def _if_present(path: Path) -> Path | None:
    return path if os.path.exists(path) else None


def _url(text: str, scheme: str) -> str:
    text = text.strip()
    try:
        url = httpx.URL(text if "://" in text else f"{scheme}://{text}")
        plain = not (url.userinfo or url.query or url.fragment)
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 65536 and plain:
            return str(url).rstrip("/")
    except httpx.InvalidURL:
        pass
    # It is not quoted, since it may hold a password.
    raise InvalidArgument("a server's URL must look like http://HOST:7070 or https://HOST:7070")


def _read(what: str, path: Path) -> str:
    """UTF-8, or the UTF-16 that PowerShell's `>` writes."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InvalidArgument(f"cannot read {what} from {path}: {error.strerror}") from None
    return data.decode("utf-16" if data.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig", "replace").strip()


def _read_token(source: str | Path) -> str:
    token = (_read("the token", source) if isinstance(source, Path) else source).strip().removeprefix("Bearer ")
    # The HTTP library's own complaint would quote it.
    if not re.fullmatch("[!-~]+", token):
        raise InvalidArgument("the token must be one line of printable text")
    return token


def _claims(token: str | Path | None) -> Any:
    """What a JWT says of itself. Its signature is the API server's business."""
    return json.loads(base64.urlsafe_b64decode(_read_token(token or "").split(".")[1] + "=="))


def _own_namespace(token: str | Path | None) -> str | None:
    """A pod that mounts only warmpod's token has no namespace file, but that token names its account."""
    if _if_present(POD_NAMESPACE_FILE):
        return _read("the namespace", POD_NAMESPACE_FILE)
    try:
        return str(_claims(token)["kubernetes.io"]["namespace"])
    except (InvalidArgument, LookupError, TypeError, ValueError):
        return None


def _tls(ca_file: Path | None, needed: bool) -> ssl.SSLContext:
    if ca_file is None:
        # Loading the system's CAs takes tens of milliseconds. The bare context trusts nobody.
        return ssl.create_default_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(cadata=_read("the CA", ca_file).encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError):
        raise InvalidArgument(f"{ca_file} holds no PEM certificate") from None
    return context
