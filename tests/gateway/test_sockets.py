import asyncio
import shutil
import ssl
import subprocess
from contextlib import closing

import pytest

from callsheet.core.errors import ModelError
from callsheet.core.model import Message, ModelRequest
from callsheet.gateway.transport import tls_context
from tests.gateway.loopback import HELLO, whole


@pytest.fixture
async def secured(provider, tmp_path):
    """The provider's port for https, under a certificate of its own for `localhost`."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key "
    make += "-out cert -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    await asyncio.to_thread(subprocess.check_output, make.split(), cwd=tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    tls_context("https").load_verify_locations(tmp_path / "cert")
    with closing(
        await asyncio.start_server(provider._serve, "127.0.0.1", 0, ssl=context)
    ) as server:
        yield server.sockets[0].getsockname()[1]
    tls_context.cache_clear()


@pytest.mark.parametrize("is_tunnelled", [False, True])
async def test_large_bodies_cross_one_https_connection(provider, secured, is_tunnelled):
    async def pipe(reader, writer):
        with closing(writer):
            while data := await reader.read(2**16):
                writer.write(data)

    async def tunnel(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", secured)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        pipes = pipe(reader, far_writer), pipe(far_reader, writer)
        await asyncio.gather(*pipes, return_exceptions=True)

    text = "tide " * 600_000
    request = ModelRequest([Message.of("user", text)], 100)
    provider.replies += [whole(content=text)] * 2
    with closing(await asyncio.start_server(tunnel, "127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        gateway = provider.gateway(
            baseUrl=f"https://localhost:{secured}/v1", proxy=address if is_tunnelled else None
        )
        channel = gateway.open_channel(await gateway.bind("default"))
        for _ in range(2):
            assert (await channel.ask(request, provider.deltas.append)).message.text == text
        await gateway.aclose()
        await provider.hung_up.wait()
    assert (provider.connections, provider.requests[1]["messages"][0]["content"]) == (1, text)


async def test_a_certificate_for_another_name_is_refused_for_good(provider, secured):
    with pytest.raises(ModelError, match="CERTIFICATE_VERIFY_FAILED") as caught:
        await provider.ask(request=HELLO, baseUrl=f"https://127.0.0.1:{secured}/v1")
    assert (caught.value.failure.retryable, provider.requests) == (False, [])
