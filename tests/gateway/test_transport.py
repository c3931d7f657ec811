import asyncio
from codecs import BOM_UTF8

import pytest

from callsheet.core import limits
from callsheet.core.errors import ModelError
from callsheet.core.model import Usage
from tests.gateway.loopback import HELLO, SSE_HEAD, events, piece, stall, stream, whole

TEXT = "你好\u2028🍵"
STREAM = events(piece(content=TEXT), piece("stop"), "[DONE]")
OPENING = SSE_HEAD + events(piece(content="A"))


@pytest.mark.parametrize(
    "body",
    [STREAM, BOM_UTF8 + STREAM, STREAM.replace(b"\n", b"\r\n"), b": ping\n\n" + STREAM.strip()],
)
async def test_a_stream_may_arrive_a_byte_at_a_time(provider, body):
    async def trickle(_, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")
        writer.write(b"Transfer-Encoding: chunked\r\n\r\n")
        writer.write(b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n")

    assert (await provider.ask(trickle)).message.text == TEXT


async def test_a_finished_stream_need_not_be_closed(provider):
    assert (await provider.ask(stall(SSE_HEAD + STREAM))).message.text == TEXT


async def test_a_broken_connection_is_retryable(provider):
    async def cut(_, writer):
        writer.write(whole(content="Hi")[:-5])

    with pytest.raises(ModelError) as caught:
        await provider.ask(cut)
    assert (caught.value.code, caught.value.retryable) == ("model.reply_incomplete", True)


async def test_a_stopped_server_is_named_and_bills_nothing(provider):
    provider.stop_listening()
    with pytest.raises(ModelError, match=f"cannot reach {provider.url}") as caught:
        await provider.ask()
    assert (caught.value.code, caught.value.usage) == ("model.unreachable", Usage())


@pytest.mark.parametrize("setting", ["idleSeconds", "totalSeconds"])
@pytest.mark.parametrize("sent", [b"", OPENING])
async def test_a_silent_server_times_out(provider, setting, sent):
    with pytest.raises(ModelError, match=setting) as caught:
        await provider.ask(stall(sent), timeouts={setting: 0.1})
    assert (caught.value.code, caught.value.retryable) == ("model.timeout", True)


@pytest.mark.parametrize("sent", [b"", OPENING])
async def test_cancelling_hangs_up_and_leaves_the_channel_usable(provider, sent):
    provider.replies += [stall(sent), whole(content="Hi")]
    channel, streaming = await provider.channel(), asyncio.Event()
    task = asyncio.create_task(channel.ask(HELLO, lambda _: streaming.set()))
    await (streaming if sent else provider.asked).wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await provider.hung_up.wait()
    assert (await channel.ask(HELLO, provider.deltas.append)).message.text == "Hi"
    assert provider.requests[0] == provider.requests[1]


@pytest.mark.parametrize("reply", [whole(content="x" * 2000), stream(piece(content="x" * 2000))])
async def test_an_oversize_reply_is_refused(provider, monkeypatch, reply):
    monkeypatch.setattr(limits, "REPLY_BYTES", 1000)
    with pytest.raises(ModelError, match="limit of 1,000 bytes") as caught:
        await provider.ask(reply)
    assert caught.value.code == "model.reply_too_large"


async def test_a_connection_is_used_again_until_the_server_closes_it(provider):
    async def last(_, writer):
        writer.write(whole(content="Two"))

    provider.replies += [whole(content="One"), last, whole(content="Three")]
    channel = await provider.channel()
    for _ in range(2):
        await channel.ask(HELLO, provider.deltas.append)
    assert provider.connections == 1
    await provider.hung_up.wait()
    assert (await channel.ask(HELLO, provider.deltas.append)).message.text == "Three"
    assert provider.connections == 2


async def test_200_requests_are_in_flight_together(provider):
    crowd = asyncio.Barrier(200)

    async def together(_, writer):
        await crowd.wait()
        writer.write(whole(content="Hi"))

    provider.replies += [together] * crowd.parties
    gateway = provider.gateway()
    model = await gateway.bind("default")
    asks = (gateway.open_channel(model).ask(HELLO, provider.deltas.append) for _ in range(200))
    assert {response.message.text for response in await asyncio.gather(*asks)} == {"Hi"}


async def test_https_to_a_plain_server_is_a_model_error(provider):
    async def plain(reader, writer):
        await reader.read(1)
        writer.write(whole(content="Hi"))
        writer.close()

    async with await asyncio.start_server(plain, "127.0.0.1", 0) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        with pytest.MonkeyPatch.context() as patch, pytest.raises(ModelError) as caught:
            patch.setenv("no_proxy", "127.0.0.1")
            await provider.ask(baseUrl=url)
    assert caught.value.code == "model.unreachable"
