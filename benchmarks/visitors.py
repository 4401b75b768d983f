"""Simulated visitors to the app, for load tests.

A visitor is either a real Chromium page or a light client. A light client speaks Streamlit's
WebSocket protocol but draws nothing, so it leaves the CPU to the server.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Protocol

from playwright.async_api import Page, async_playwright
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.asyncio.client import ClientConnection, connect
from websockets.typing import Subprotocol

from benchmarks.browsing import Server, installed_chromium

_TIMEOUT_MS = 600_000
# Visitors record when each of these texts first appears. They cannot wait for any other text.
WATCHED_TEXTS = (
    "Saved as run",
    " in the queue",
    "Cancelled.",
    "Measuring:",
    "Simulator test",
    "Solved.",
)


class PageVisitor(Protocol):
    """A visitor who has one page of the app open."""

    async def press(self, label: str) -> None:
        """Wait for the button with this label, and press it."""

    async def write_code(self, code: str) -> None:
        """Replace the text in the page's code editor."""

    async def wait_for_text(self, text: str) -> tuple[float, str]:
        """Wait for one of `WATCHED_TEXTS`. Return when it first appeared, and the text after it."""

    async def has_seen(self, text: str) -> bool:
        """Return whether one of `WATCHED_TEXTS` has appeared at any time."""


# This opens a path of the app as a new visitor, and waits until the page has loaded.
OpenPage = Callable[[str], Awaitable[PageVisitor]]

_RECORD_TEXTS_SCRIPT = """texts => {
  window.seen = {};
  new MutationObserver(() => {
    const pageText = document.body.textContent;
    for (const text of texts.filter(text => pageText.includes(text)))
      window.seen[text] ??= [Date.now() / 1000, pageText.split(text)[1].slice(0, 80)];
  }).observe(document.body, {subtree: true, childList: true, characterData: true});
}"""


class _ChromiumVisitor:
    """A visitor in a Chromium page on which `_RECORD_TEXTS_SCRIPT` has run."""

    def __init__(self, page: Page) -> None:
        self._page = page

    async def press(self, label: str) -> None:
        await self._page.get_by_role("button", name=label, exact=True).dispatch_event("click")

    async def write_code(self, code: str) -> None:
        editor = self._page.locator(".code-editor")
        await editor.evaluate("(host, code) => host.editor.setValue(code)", code)
        await asyncio.sleep(0.5)  # The editor sends its text when typing pauses.

    async def wait_for_text(self, text: str) -> tuple[float, str]:
        handle = await self._page.wait_for_function("x => window.seen[x]", arg=text, polling=500)
        seen_at, following_text = await handle.json_value()
        return seen_at, following_text

    async def has_seen(self, text: str) -> bool:
        return bool(await self._page.evaluate("x => window.seen[x]", text))


@asynccontextmanager
async def chromium_visitors(server: Server) -> AsyncIterator[OpenPage]:
    """Launch Chromium, and yield a function that opens a page in it as a new visitor."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=installed_chromium())

        async def open_page(path: str) -> PageVisitor:
            page = await browser.new_page(viewport={"width": 1000, "height": 700})
            page.set_default_timeout(_TIMEOUT_MS)
            await page.goto(server.url(path))
            await page.locator(".js-plotly-plot, .ace_line").first.wait_for()
            await page.locator('[data-test-script-state="notRunning"]').wait_for()
            await page.evaluate(_RECORD_TEXTS_SCRIPT, WATCHED_TEXTS)
            return _ChromiumVisitor(page)

        yield open_page


class _LightVisitor:
    """A visitor that exchanges Streamlit's messages with the server and draws nothing.

    Like a browser, it reruns a fragment at intervals when the server asks it to.
    """

    def __init__(self, socket: ClientConnection, path: str) -> None:
        self._socket = socket
        self._page_name, _, self._query = path.partition("?")
        self._page_hash = ""
        # Each label maps to the button's widget id and its fragment's id.
        self._buttons: dict[str, tuple[str, str]] = {}
        self._editor_id = ""
        self._edit = ""  # This is the editor's state, as JSON.
        self._seen: dict[str, tuple[float, str]] = {}
        self._polling: asyncio.Task[None] | None = None
        self.loaded = asyncio.Event()

    async def listen(self) -> None:
        """Request the page, then handle the server's messages until the task is cancelled."""
        await self._request_rerun()
        async for data in self._socket:
            message = ForwardMsg.FromString(data if isinstance(data, bytes) else b"")
            kind = message.WhichOneof("type")
            element = message.delta.new_element
            if kind == "navigation":
                self._page_hash = message.navigation.page_script_hash
                self.stop_polling()  # The whole page is being redrawn.
            elif kind == "auto_rerun":
                self.stop_polling()
                rerun = message.auto_rerun
                self._polling = asyncio.create_task(self._poll(rerun.interval, rerun.fragment_id))
            elif kind == "script_finished" and self._buttons:
                self.loaded.set()
            elif element.HasField("button"):
                self._buttons[element.button.label] = element.button.id, message.delta.fragment_id
            elif element.bidi_component.component_name == "editor":
                self._editor_id = element.bidi_component.id
            self._record_watched_texts(message)

    def _record_watched_texts(self, message: ForwardMsg) -> None:
        element = message.delta.new_element
        markdown = element.page_link.label + element.progress.text + element.alert.body
        markdown += element.markdown.body
        shown_text = markdown.replace("\\", "")  # This removes Markdown's escapes.
        for text in WATCHED_TEXTS:
            if text in shown_text:
                _, _, following_text = shown_text.partition(text)
                self._seen.setdefault(text, (time.time(), following_text))

    def stop_polling(self) -> None:
        if self._polling:
            self._polling.cancel()

    async def _poll(self, interval_seconds: float, fragment_id: str) -> None:
        while True:
            await asyncio.sleep(interval_seconds)
            await self._request_rerun(fragment_id)

    async def _request_rerun(self, fragment_id: str = "", button_id: str = "") -> None:
        """Ask the server to rerun the page or one fragment, optionally with a button pressed."""
        message = BackMsg()
        state = message.rerun_script
        state.page_name = self._page_name
        state.page_script_hash = self._page_hash
        state.query_string = self._query
        state.fragment_id = fragment_id
        state.is_auto_rerun = bool(fragment_id and not button_id)
        if self._edit:
            state.widget_states.widgets.add(id=self._editor_id, json_value=self._edit)
        if button_id:
            state.widget_states.widgets.add(id=button_id, trigger_value=True)
        await self._socket.send(message.SerializeToString())

    async def press(self, label: str) -> None:
        while label not in self._buttons:
            await asyncio.sleep(0.1)
        button_id, fragment_id = self._buttons[label]
        await self._request_rerun(fragment_id, button_id)

    async def write_code(self, code: str) -> None:
        self._edit = json.dumps({"edit": {"text": code, "revision": 1}})
        self.loaded.clear()
        await self._request_rerun()
        await self.loaded.wait()

    async def wait_for_text(self, text: str) -> tuple[float, str]:
        while text not in self._seen:
            await asyncio.sleep(0.2)
        return self._seen[text]

    async def has_seen(self, text: str) -> bool:
        return text in self._seen


@asynccontextmanager
async def light_visitors(server: Server) -> AsyncIterator[OpenPage]:
    """Yield a function that opens a page as a new light visitor. All of them stop on exit."""
    listeners: list[tuple[_LightVisitor, asyncio.Task[None]]] = []
    address = server.url("_stcore/stream").replace("http", "ws")

    async def open_page(path: str) -> PageVisitor:
        subprotocols = [Subprotocol("streamlit")]
        socket = await connect(address, subprotocols=subprotocols, max_size=None, proxy=None)
        visitor = _LightVisitor(socket, path)
        listeners.append((visitor, asyncio.create_task(visitor.listen())))
        await visitor.loaded.wait()
        return visitor

    yield open_page
    for visitor, listening_task in listeners:
        visitor.stop_polling()
        listening_task.cancel()
