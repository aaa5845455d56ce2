"""Filling the benchmarks' bucket, and making it slow."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path


def upload(folder: str) -> int:
    from obstore.store import S3Store

    store, files = S3Store("bucket"), [path for path in Path(folder).rglob("*") if path.is_file()]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda path: store.put(f"in/{path.relative_to(folder)}", path), files))
    return len(files)


def delay(port: str, target: str, milliseconds: str) -> int:
    """Forward one port of 127.0.0.1 to another, and hold back all that a client sends."""

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, wait: float) -> None:
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                if wait:
                    await asyncio.sleep(wait)
                writer.write(data)
                await writer.drain()

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", int(target), limit=1 << 20)
        wait = float(milliseconds) / 1000
        await asyncio.gather(copy(reader, requests, wait), copy(answers, writer, 0))

    async def serve() -> None:
        await (await asyncio.start_server(forward, "127.0.0.1", int(port))).serve_forever()

    asyncio.run(serve())
    return 0
