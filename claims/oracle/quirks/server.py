"""Replies from an OpenAI-compatible server, kept in the store. The key is never stored or shown."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from paperclaims.claims.oracle.quirks.scorers import Reply
from paperclaims.claims.oracle.quirks.settings import Judge
from paperclaims.papers import BadInput, Key, Lab, NotRun, digest, progress

REPLY = "reply.json"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
SENT_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}


class Server:
    def __init__(self, lab: Lab, settings: Judge) -> None:
        self.lab, self.settings, self._wants_newer_limit = lab, settings, False
        if not find_spec("openai"):
            raise BadInput("a judge's url needs an extra: install paperclaims[openai]")
        self._key = os.environ.get(settings.key_variable or "", "").strip()
        if settings.key_variable and not self._key:
            raise BadInput(f"key_variable names {settings.key_variable}, which is not set")
        if not (self._key.isascii() and self._key.isprintable()):
            raise BadInput(f"{settings.key_variable} holds a character that no key has")

    def _set_headers(self, request: Any) -> None:
        """The client adds keys and ids from OPENAI_* variables, which may be for another server."""
        for name in set(request.headers) - SENT_HEADERS:
            del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    @cached_property
    def _client(self) -> Any:
        import openai

        settings = self.settings
        transport = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=urlsplit(settings.url).hostname not in LOOPBACK,  # no proxy to this machine
            event_hooks={"request": [self._set_headers]},
        )
        return openai.OpenAI(
            api_key="unused",
            base_url=settings.url,
            timeout=settings.timeout,
            max_retries=settings.retries,
            http_client=transport,
        )

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text

    def _explain(self, error: Exception) -> str:
        import openai

        settings, status = self.settings, getattr(error, "status_code", None)
        tries = f"in {settings.retries + 1} tries"
        if isinstance(error, openai.APITimeoutError):
            return f"gave no reply within {settings.timeout:g} s {tries}. Raise `timeout`"
        if isinstance(error, openai.APIConnectionError):
            return f"could not be reached {tries}. Start it, or check `url`"
        if status in (401, 403):  # its own words may quote part of the key
            return f"refused the key. Check {settings.key_variable or '`key_variable`'}"
        if status == 429:
            return f"limited the rate {tries}. Lower `parallel`, or raise `retries`"
        if status:
            said = self._without_key(json.dumps(getattr(error, "body", None)))[:300]
            return f"answered with status {status}: {said}. Check `url` and `model`"
        return "gave something other than a chat completion. Check `url`"

    def _complete(self, prompt: str) -> Any:
        """Local servers ignore the limit's newer name, and some hosted models refuse its older."""
        import openai

        create = partial(
            self._client.chat.completions.create,
            model=self.settings.model,
            messages=[{"role": "user", "content": prompt}],
            temperature=self.settings.temperature,
        )
        if not self._wants_newer_limit:
            try:
                return create(max_tokens=self.settings.tokens)
            except openai.BadRequestError as error:
                if "max_completion_tokens" not in str(error):
                    raise
                self._wants_newer_limit = True
        return create(max_completion_tokens=self.settings.tokens)

    def _request(self, prompt: str) -> Reply:
        import openai

        try:
            (choice,) = self._complete(prompt).choices
            text = self._without_key(choice.message.content or "")
        except (openai.OpenAIError, AttributeError, TypeError, ValueError) as error:
            raise NotRun(f"the judge's server {self._explain(error)}") from None
        return Reply(text, choice.finish_reason not in ("length", "content_filter"))

    def _reply(self, prompt: str) -> Reply:
        lab, settings = self.lab, self.settings
        what = ["reply", settings.model, settings.tokens, settings.temperature, prompt]
        key = Key(digest(what), digest(settings.url))
        if entry := lab.stored(key, settings.model):
            return Reply(**json.loads((entry.folder / REPLY).read_bytes()))
        reply = lab.once(settings.url, lambda: self._request(prompt))
        with lab.store.writing(key, {"kind": "reply", "model": settings.model}) as folder:
            (folder / REPLY).write_text(json.dumps(asdict(reply)))
        return reply

    def __call__(self, prompts: Sequence[str]) -> list[Reply]:
        replies = []
        with (
            ThreadPoolExecutor(self.settings.parallel) as pool,
            progress(f"asking {self.settings.model}", len(prompts)) as bar,
        ):
            for reply in pool.map(self._reply, prompts):
                replies.append(reply)
                bar.update()
        return replies
