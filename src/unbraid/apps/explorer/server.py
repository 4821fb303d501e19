"""The explorer's routes. Pictures are asked for by number, so no request names a file."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, PlainTextResponse
from torch import Tensor

from unbraid.apps.explorer.studio import Drawing, Studio
from unbraid.errors import UnbraidError
from unbraid.pictures.files import png_bytes

MOST_UPLOAD_MEGABYTES, MOST_IN_GRID = 64, 12
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # Another model may be served at this address next.
}
# Types are not guessed, since Windows' registry can call a script text/plain.
_PAGE = {"index.html": "text/html", "page.css": "text/css", "page.js": "text/javascript"}
_Numbers = Annotated[list[int], Query(min_length=1, max_length=MOST_IN_GRID)]


def build_app(studio: Studio) -> FastAPI:
    app = FastAPI(openapi_url=None)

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
        response.headers.update(_HEADERS)
        return response

    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    @app.exception_handler(UnbraidError)
    def explain(request: Request, error: UnbraidError) -> Response:
        return PlainTextResponse(str(error), 400)

    @app.get("/model")
    def model() -> dict[str, Any]:
        return studio.describe() | {"grid": MOST_IN_GRID, "megabytes": MOST_UPLOAD_MEGABYTES}

    @app.get("/map")
    def data_map(by: Literal["content", "object"]) -> list[dict[str, Any] | None]:
        return studio.map(by)

    @app.post("/pictures", response_model=None)
    async def upload(request: Request, name: Annotated[str, Query(max_length=1024)]) -> Any:
        content = bytearray()
        async for chunk in request.stream():
            content += chunk
            if len(content) > MOST_UPLOAD_MEGABYTES * 10**6:
                message = f"{name} is larger than the limit of {MOST_UPLOAD_MEGABYTES} MB."
                return PlainTextResponse(message, 413)
        return await run_in_threadpool(studio.add, name, bytes(content))

    @app.get("/pictures/{number}.png")
    def picture(number: int) -> Response:
        return _png(studio.picture(number).image[0])

    @app.get("/result.png")
    def result(drawing: Annotated[Drawing, Query()]) -> Response:
        return _png(studio.draw(drawing))

    @app.get("/grid.png")
    def grid(content: _Numbers, style: _Numbers) -> Response:
        return _png(studio.grid(content, style))

    @app.get("/{name:path}")
    def page(name: str) -> Response:
        file = name or "index.html"
        if file not in _PAGE:
            return PlainTextResponse("Not Found", 404)
        return FileResponse(Path(__file__).with_name("static") / file, media_type=_PAGE[file])

    return app


def _png(image: Tensor) -> Response:
    return Response(png_bytes(image), media_type="image/png")
