import gc
import weakref

import anyio
import numpy as np

from handid.api.gate import Gate
from handid.errors import UnreadableImage


def test_a_refused_request_frees_its_pixels_without_the_collector():
    held, sent = [], []

    def work():
        pixels = np.zeros(8)
        held.append(weakref.ref(pixels))
        raise UnreadableImage("No.")

    async def route(scope, receive, send):
        await anyio.to_thread.run_sync(work)

    async def note(message):
        sent.append(message)

    gc.disable()
    try:
        anyio.run(Gate(route, None), {"type": "http", "path": "/health", "headers": []}, None, note)
        assert sent[0]["status"] == UnreadableImage.status
        assert held[0]() is None
    finally:
        gc.enable()
