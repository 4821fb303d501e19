"""Who may ask the explorer, and how much they may send."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import PlainTextResponse

from unbraid.apps.explorer.library import Upload
from unbraid.errors import UnbraidError

MOST_UPLOAD_MEGABYTES = 64
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "media-src blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # Another model may be served at this address next.
}


class TooLarge(UnbraidError):
    pass


def guard(app: FastAPI, headers: dict[str, str]) -> None:
    """Answer only the explorer's own page, and add `headers` to every answer."""

    @app.middleware("http")
    async def own_page_only(
        request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        own = f"http://{request.headers.get('host')}"
        foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        # A link on another page, such as a notebook, may open ours.
        opening = request.url.path == "/" and request.headers.get("sec-fetch-dest") == "document"
        if request.headers.get("origin", own) != own or (foreign and not opening):
            return PlainTextResponse("Only the explorer's own page may ask this.", 403)
        response = await answer(request)
        response.headers.update(_HEADERS | headers)
        return response

    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])


async def read_upload(request: Request, name: Annotated[str, Query(max_length=1024)]) -> Upload:
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > MOST_UPLOAD_MEGABYTES * 10**6:
            raise TooLarge(f"{name} is larger than the limit of {MOST_UPLOAD_MEGABYTES} MB.")
    return Upload(name, bytes(content))
