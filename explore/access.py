"""The access token that identifies the person who started the app.

The app listens on the loopback interface, which other accounts on a shared server can reach too.
Only a visitor who has the token can see all saved runs and use their own kernels.
"""

import os
import secrets
from contextlib import suppress
from functools import cache

from gridstride.kernels.errors import InputError
from gridstride.kernels.files import data_folder, write_atomically

TOKEN_VARIABLE = "GRIDSTRIDE_TOKEN"
_MIN_TOKEN_LENGTH = 16


def new_token() -> str:
    return secrets.token_hex(24)


def load_or_create_token() -> str:
    """Return the owner's token, which stays the same from one start of the app to the next.

    It comes from the environment variable if that is set. Otherwise it comes from a file that
    only the owner can read, which is created on first use.
    """
    if token := os.environ.get(TOKEN_VARIABLE):
        if len(token) < _MIN_TOKEN_LENGTH:
            raise InputError(
                f"The environment variable {TOKEN_VARIABLE} needs at least {_MIN_TOKEN_LENGTH} "
                "characters. Set a longer token, or unset the variable so that gridstride "
                "generates a token."
            )
        return token
    token_file = data_folder() / "token"
    with suppress(OSError, ValueError):
        saved_token = token_file.read_text("ascii").strip()
        if len(saved_token) >= _MIN_TOKEN_LENGTH:
            return saved_token
    token = new_token()
    # If the data folder is not writable, it holds no new runs either, so a temporary token will do.
    with suppress(OSError):
        write_atomically(token_file, token.encode())
    return token


@cache
def _server_token() -> str:
    """Return the token that this server process accepts."""
    token = os.environ.get(TOKEN_VARIABLE, "")
    if len(token) >= _MIN_TOKEN_LENGTH:
        return token
    # The `gridstride` command sets the variable and prints the link. Streamlit was started
    # directly, so the token has to be printed here.
    os.environ.pop(TOKEN_VARIABLE, None)
    token = load_or_create_token()
    print(
        f"To see all runs and use your own kernels, add ?token={token} to the end of the app's "
        "URL.",
        flush=True,
    )
    return token


def is_owner_token(text: str) -> bool:
    """Return whether `text` is the owner's token, comparing in constant time."""
    return secrets.compare_digest(text.strip().encode(errors="replace"), _server_token().encode())
