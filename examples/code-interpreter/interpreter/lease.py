"""Asks the pod's agent for the lease's environment variables."""

import asyncio
import json


async def read_env(socket_name: str) -> dict[str, str]:
    async with asyncio.timeout(30):
        reader, writer = await asyncio.open_unix_connection("\0" + socket_name)
        try:
            env: dict[str, str] = json.loads(await reader.read())
        finally:
            writer.close()
    return env
