"""The `gridstride app` command, which starts the Streamlit server and opens a browser."""

import ipaddress
import os
import signal
import socket
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from gridstride.explore import access
from gridstride.kernels.errors import InputError

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"
USUAL_PORTS = range(8501, 8601)
_REDIRECT_PAGE_SECONDS = 60  # The browser has this long to load the temporary redirect page.


@dataclass(frozen=True)
class ServerAddress:
    """The address and port that the server listens on, and any other host names that it accepts."""

    address: str
    port: int
    host_names: Sequence[str] = ()

    @property
    def reached_at(self) -> str:
        """The IP address that a browser on this machine uses to reach the server."""
        return LOOPBACK if ipaddress.ip_address(self.address).is_unspecified else self.address

    @property
    def url(self) -> str:
        host = f"[{self.reached_at}]" if ":" in self.reached_at else self.reached_at
        return f"http://{host}:{self.port}/"

    @property
    def allowed_hosts(self) -> list[str]:
        """The Host headers that the server accepts.

        The list blocks DNS rebinding, in which another web site's name resolves to this machine.
        """
        names = ["localhost", LOOPBACK, "::1", self.reached_at, *self.host_names]
        if not ipaddress.ip_address(self.address).is_loopback:
            import psutil

            names.append(socket.gethostname())
            for interface in psutil.net_if_addrs().values():
                names += [entry.address for entry in interface if entry.family == socket.AF_INET]
        return list(dict.fromkeys(names))

    @property
    def streamlit_options(self) -> dict[str, Any]:
        """The options to pass to Streamlit.

        They are passed directly, so that no environment variable or stray file can override them.
        """
        return {
            "server.address": self.address,
            "server.port": self.port,
            "server.allowedHosts": self.allowed_hosts,
            "server.headless": True,
            "browser.gatherUsageStats": False,
            "logger.hideWelcomeMessage": True,
        }

    def wait(self) -> None:
        """Block until the server accepts connections."""
        while not is_listening(self.reached_at, self.port):
            time.sleep(0.05)


def is_listening(address: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((address, port), timeout=1):
        return True
    return False


def free_port(address: str, requested_port: int | None) -> int:
    """Return the requested port if it is free or, if none was requested, the first free default.

    Raise `InputError` if the address is invalid or no port can be bound.
    """
    try:
        family = socket.AF_INET6 if ipaddress.ip_address(address).version == 6 else socket.AF_INET
    except ValueError:
        raise InputError(
            f"--listen takes an IP address, such as 0.0.0.0, but {address!r} is not an IP address."
        ) from None
    for port in [requested_port] if requested_port else USUAL_PORTS:
        try:
            socket.create_server((address, port), family=family).close()
        except OSError as error:
            reason = (error.strerror or "").partition(" (")[0]
        else:
            return port
    raise InputError(
        f"The app cannot listen on {address}:{port} ({reason}). Give another --port, or "
        "another address with --listen."
    )


def open_browser(url: str) -> None:
    """Open a URL in the browser through a private redirect page.

    The URL contains the token, and every account on the machine can read a browser's command line.
    """
    with tempfile.TemporaryDirectory(prefix="gridstride-") as folder:
        page = Path(folder, "open.html")
        page.write_text(f'<meta http-equiv="refresh" content="0; url={escape(url)}">')
        if webbrowser.open(page.as_uri()):
            time.sleep(_REDIRECT_PAGE_SECONDS)


_APP = Path(__file__).parents[2] / "app.py"


@click.command()
@click.option(
    "--port",
    type=click.IntRange(1, 65_535),
    help="Listen on this port. The default is 8501, or the next free port.",
)
@click.option("--no-browser", is_flag=True, help="Print the app's URL without opening a browser.")
@click.option(
    "--listen",
    default=LOOPBACK,
    metavar="ADDRESS",
    help=(
        "Listen on this IP address in place of 127.0.0.1. With 0.0.0.0, anyone who can reach "
        "this machine can use the app."
    ),
)
@click.option(
    "--host-name",
    multiple=True,
    metavar="NAME",
    help="Also accept requests for this host name, such as the name of a proxy. Repeat this flag "
    "for more names.",
)
def command(port: int | None, no_browser: bool, listen: str, host_name: tuple[str, ...]) -> None:
    """Start the web app. By default, only this machine can reach it."""
    site = ServerAddress(listen, free_port(listen, port), host_name)
    token = os.environ[access.TOKEN_VARIABLE] = access.load_or_create_token()
    threading.Thread(target=_announce, args=(site, token, no_browser), daemon=True).start()
    _serve(site)


def _serve(site: ServerAddress) -> None:
    """Run the Streamlit server in this process until it is interrupted."""
    import streamlit as st
    from starlette.middleware import Middleware

    sys.argv = [str(_APP)]  # Streamlit looks for its configuration next to this file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Shut down cleanly, as on Ctrl-C.
    with suppress(KeyboardInterrupt):
        st.App(_APP, middleware=[Middleware(_plotly_cache_middleware)]).run(
            config=site.streamlit_options
        )


def _plotly_cache_middleware(app: "ASGIApp") -> "ASGIApp":
    """Wrap an app so that browsers cache plotly.js.

    Otherwise they would fetch and compile it again on every visit.
    """
    from starlette.datastructures import MutableHeaders

    async def serve(scope: "Scope", receive: "Receive", send: "Send") -> None:
        async def send_with_cache_header(message: "Message") -> None:
            # The URL includes Plotly's version, so a cached copy never goes stale.
            if message.get("status") == 200:
                MutableHeaders(scope=message)["Cache-Control"] = "max-age=31536000, immutable"
            await send(message)

        is_plotly = scope.get("path", "").endswith("/plotly.min.js")
        await app(scope, receive, send_with_cache_header if is_plotly else send)

    return serve


def _announce(site: ServerAddress, token: str, no_browser: bool) -> None:
    """Wait for the server, print the owner's URL, and open it unless `no_browser` is set."""
    site.wait()
    owner_url = f"{site.url}?token={quote(token)}"
    click.echo(f"gridstride is at {owner_url}")
    click.echo("Keep this token private. Anyone who has it can see all runs and run any kernel.")
    if not no_browser:
        open_browser(owner_url)
