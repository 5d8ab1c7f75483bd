"""Requests to the Hub: the token that goes with them, and what a refusal means."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from fovea.core.base.deferred import deferred
from fovea.core.base.errors import FoveaError, HubBusy, RepoError
from fovea.core.base.wording import counted
from fovea.core.models.hub import tokens

if TYPE_CHECKING:
    import httpx2 as httpx
    from huggingface_hub import constants, utils

    from fovea.core.models.hub import network
else:
    httpx, constants, utils, network = deferred(
        "httpx2", "huggingface_hub.constants", "huggingface_hub.utils", "fovea.core.models.hub.network"
    )

OnWarning = Callable[[FoveaError], object]

STALL_SECONDS = 15.0
_A_DAY = 86_400


class _Account(Struct):
    name: str


def page_of(path: str) -> str:
    return f"{constants.ENDPOINT.rstrip('/')}/{path}"


class HubClient:
    def __init__(self, on_warning: OnWarning = lambda warning: None, *, token: str | None = None) -> None:
        """Make a client of the Hub.

        `on_warning` is told once if the token is refused and a request succeeds without it.
        """
        if constants.HF_HUB_OFFLINE:
            raise FoveaError("Downloads are switched off, because HF_HUB_OFFLINE is set.", code="offline")
        self._endpoint = constants.ENDPOINT.rstrip("/")
        self._on_warning = on_warning
        self._token = token or tokens.current()
        self._is_stale = self._token is not None and not tokens.is_well_formed(self._token)
        self._has_warned = False
        self._client = network.client({"User-Agent": "fovea", "Accept-Encoding": "identity"}, STALL_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.close()

    def account(self) -> str:
        """The name of the token's owner."""
        with self._send("GET", "/api/whoami-v2") as reply:
            if reply.status_code == 401:
                raise FoveaError(f"{self._refusal}.", code=tokens.REFUSED)
            self._check_busy(reply)
            try:
                return msgspec.json.decode(reply.read(), type=_Account).name
            except msgspec.DecodeError as error:
                raise FoveaError(
                    f"{self._host} offers no way to check a token.", code="no_accounts"
                ) from error

    @contextmanager
    def _request(
        self, method: str, path: str, repo: str, headers: dict | None = None, query: dict | None = None
    ) -> Iterator["httpx.Response"]:
        """The Hub answers 401 to a stale token even for a public model, so the request is repeated without it."""
        refused_now = False
        if self._token and not self._is_stale:
            with self._send(method, path, headers, query) as reply:
                refused_now = reply.status_code == 401 and "authorization" in reply.request.headers
                if not refused_now:
                    self._check(reply, repo)
                    yield reply
                    return
        with self._send(method, path, headers, query, anonymous=True) as reply:
            if refused_now and (reply.is_success or not self._token_is_known()):
                self._is_stale = True
            self._check(reply, repo)
            if self._is_stale and not self._has_warned:
                self._has_warned = True
                advice = f"Public models work without it. Replace or remove it in {tokens.where_to_set()}."
                self._on_warning(FoveaError(f"{self._refusal}. {advice}", code=tokens.REFUSED))
            yield reply

    @contextmanager
    def _send(
        self,
        method: str,
        path: str,
        headers: dict | None = None,
        query: dict | None = None,
        *,
        anonymous: bool = False,
    ) -> Iterator["httpx.Response"]:
        headers = dict(headers or {})
        if self._token and not self._is_stale and not anonymous:
            headers["Authorization"] = f"Bearer {self._token}"  # dropped on a redirect to another host
        try:
            with self._client.stream(method, self._endpoint + path, headers=headers, params=query) as reply:
                yield reply
        except (httpx.RequestError, httpx.InvalidURL) as error:
            raise HubBusy(
                f"{self._host} cannot be reached. Check the network connection and try again."
            ) from error

    def _token_is_known(self) -> bool:
        """A 401 with and without the token may be about the model instead."""
        try:
            self.account()
        except FoveaError as error:
            return error.code != tokens.REFUSED
        return True

    @property
    def _refusal(self) -> str:
        return f"{self._host} refused your Hugging Face token, which may have expired or been revoked"

    def _check_busy(self, reply: "httpx.Response") -> None:
        status = reply.status_code
        if status in (408, 429) or status >= 500:
            problem = "is limiting requests" if status == 429 else f"has a fault (error {status})"
            wait = _wait_asked_for(reply)
            when = wait_text(wait) if wait else "a few minutes"
            raise HubBusy(f"{self._host} {problem}. Try again in {when}.", wait)

    def _check(self, reply: "httpx.Response", repo: str) -> None:
        self._check_busy(reply)
        status = reply.status_code
        is_gated = reply.headers.get("x-error-code") == "GatedRepo"
        where = tokens.where_to_set()
        if self._is_stale and (is_gated or status in (401, 403)):
            need = "is gated and needs one" if is_gated else "is private, or does not exist"
            raise RepoError(
                f"{self._refusal}. {repo} {need}. Replace the token in {where}.",
                code=tokens.REFUSED,
                repo=repo,
            )
        step = (
            f"and check that the token in {where} may read it"
            if self._token
            else f"then add a token in {where}, or in HF_TOKEN"
        )
        if is_gated:
            raise RepoError(
                f"{repo} is gated. Ask for access at {page_of(repo)}, {step}.", code="repo_gated", repo=repo
            )
        if status in (401, 403):  # the Hub does not say which private models exist
            raise RepoError(
                f"{repo} does not exist at {self._host}, or is private. Check the name; or get access, {step}.",
                code="repo_private",
                repo=repo,
            )
        if status == 404:
            raise RepoError(
                f"{repo} was not found at {self._host}. Check the name.", code="repo_not_found", repo=repo
            )
        if status >= 300:
            raise RepoError(
                f"{self._host} refused the request for {repo} (error {status}).",
                code="hub_refused",
                repo=repo,
            )

    @property
    def _host(self) -> str:
        return urlsplit(self._endpoint).hostname or self._endpoint


def wait_text(seconds: float) -> str:
    return counted(round(seconds), "second") if seconds < 90 else f"{round(seconds / 60)} minutes"


def _wait_asked_for(reply: "httpx.Response") -> float:
    """Every reply has a RateLimit header. It gives the wait only when that quota is what ran out."""
    limit = utils.parse_ratelimit_headers(reply.headers)
    if reply.status_code == 429 and limit and limit.remaining == 0:
        return min(limit.reset_in_seconds + 1, _A_DAY)  # one more, for rounding
    wait = reply.headers.get("retry-after", "")
    return min(float(wait), _A_DAY) if wait.isdecimal() else 0
