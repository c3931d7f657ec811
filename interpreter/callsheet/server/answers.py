"""One run, told in the shapes of the Chat Completions API."""

import time
from collections.abc import AsyncIterator

from msgspec.structs import replace

from callsheet.core import facts
from callsheet.core.errors import CallsheetError, Failure
from callsheet.core.events import Event
from callsheet.core.records import JsonObject
from callsheet.host.runs import LiveRun, Run, RunResult
from callsheet.host.views.reports import Report
from callsheet.server.progress import merged_prompt_warning, progress_of
from callsheet.server.site import Site


class NoReplyError(CallsheetError):
    """The run ended with nothing to give the client."""

    def __init__(self, result: RunResult) -> None:
        if result.status == "cancelled":
            super().__init__("run.cancelled", "The run was cancelled.", fixer="user")
        else:
            super().__init__("run.no_reply", "The plan ended without writing a reply.")
        self._result = result

    @property
    def failure(self) -> Failure:
        return replace(self._result.error or super().failure, run_id=self._result.run_id)


class Answer:
    def __init__(self, site: Site, run: Run, model: str, is_sillytavern: bool) -> None:
        self._is_sillytavern = is_sillytavern
        self._site, self._run = site, run
        self._head: JsonObject = {"id": run.id, "created": int(time.time()), "model": model}
        self._report = Report()
        self._gap = ""
        self._is_settled = False
        """The reply can no longer change, so the run needs no listener."""

    async def whole(self) -> JsonObject:
        progress = "".join([line async for line in self._progress()])
        message: JsonObject = {
            "role": "assistant",
            "content": await self._reply(),
            "reasoning_content": progress,
        }
        return {
            **self._head,
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": self._usage(),
        }

    async def chunks(self, with_usage: bool) -> AsyncIterator[JsonObject]:
        yield self.chunk({"role": "assistant"})
        async for line in self._progress():
            yield self.chunk({"reasoning_content": line})
        yield self.chunk({"content": await self._reply()})
        yield self.chunk({}, "stop")
        if with_usage:
            yield self.chunk({}) | {"choices": [], "usage": self._usage()}

    def chunk(self, delta: JsonObject, finish: str | None = None) -> JsonObject:
        return {
            **self._head,
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        }

    async def close(self) -> None:
        """The client has gone. A reply that it will never get is not worth paying for."""
        if not self._is_settled:
            await self._site.host.cancel(self._run.id)

    async def _progress(self) -> AsyncIterator[str]:
        async for event in self._events():
            if isinstance(event.fact, facts.ReplyFinal):
                break
            if isinstance(event.fact, facts.RunCreated):
                self._gap = _gap_before_reply(event.fact)
                if self._is_sillytavern and (warning := merged_prompt_warning(event.fact)):
                    yield warning
            if line := progress_of(event, self._report.add(event), self._site.url):
                yield line
        self._is_settled = True

    async def _events(self) -> AsyncIterator[Event]:
        host, run, seen = self._site.host, self._run, 0
        if isinstance(run, LiveRun):
            async for event in run.events():
                seen = event.seq
                yield event
            # If the store failed, the journal has no ending, and the client would wait for ever.
            result = await run.result()
            if result.error and (await host.find(run.id)).status == "interrupted":
                raise NoReplyError(result)
        async for event in host.follow(run.id, seen):
            yield event

    async def _reply(self) -> str:
        if (reply := await self._run.reply()) is None:
            raise NoReplyError(await self._site.host.result(self._run.id))
        return self._gap + reply

    def _usage(self) -> JsonObject:
        usage = self._report.total.usage
        return {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }


def _gap_before_reply(created: facts.RunCreated) -> str:
    """A client appends a continuation to all that it shows, which may end in a display panel."""
    thread = created.thread
    if not (created.scene.generation_type == "continue" and thread and thread.continued):
        return ""
    shown, prompted = thread.continued
    return "" if shown.endswith(prompted) else "\n\n"
