"""The explorer's routes. Pictures are asked for by key, so no request names a file."""

import asyncio
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse
from PIL import Image
from torch import Tensor

from unbraid.apps.explorer.editor import Changes, Editor, Progress, View
from unbraid.apps.explorer.guards import MOST_UPLOAD_MEGABYTES, TooLarge, guard, read_upload
from unbraid.apps.explorer.library import Gone, Upload
from unbraid.apps.explorer.studio import DIRECTIONS, Drawing, Studio
from unbraid.data.video import VIDEO_SUFFIXES
from unbraid.errors import UnbraidError
from unbraid.pictures.files import png_bytes, save_photo

MOST_IN_GRID = 16
# Types are not guessed, since Windows' registry can call a script text/plain.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".png": "image/png",
    ".jpg": "image/jpeg",
}
_Keys = Annotated[list[str], Query(min_length=1, max_length=MOST_IN_GRID)]
_Upload = Annotated[Upload, Depends(read_upload)]
_Changes = Annotated[Changes, Query()]


def build_app(studio: Studio, closing: Callable[[], bool] = lambda: False) -> FastAPI:
    """`closing` says when the server is waiting to end, so that animations give up."""
    app, editor = FastAPI(openapi_url=None), Editor(studio)
    description = _describe(studio, editor)
    # By this, a page that was left open sees that another model is being served.
    edition = zlib.crc32(ascii([description, studio.model.checksum()]).encode())
    guard(app, {"Explorer-Edition": str(edition)})

    @app.exception_handler(UnbraidError)
    def explain(request: Request, error: UnbraidError) -> Response:
        if isinstance(error, Gone):
            return PlainTextResponse(error.key, 410)
        return PlainTextResponse(str(error), 413 if isinstance(error, TooLarge) else 400)

    @app.get("/model")
    def model() -> dict[str, Any]:
        return description

    _route_swaps(app, studio)
    _route_photos(app, editor)
    _route_clips(app, editor, closing)
    files = {path.name: path for path in Path(__file__).with_name("static").iterdir()}

    @app.get("/{name:path}")
    def page(name: str) -> Response:
        file = files.get(name or "index.html")
        if file is None or file.suffix not in _TYPES:
            return PlainTextResponse("Not Found", 404)
        return FileResponse(file, media_type=_TYPES[file.suffix])

    return app


def _describe(studio: Studio, editor: Editor) -> dict[str, Any]:
    model = studio.model
    return {
        "name": model.name.encode(errors="backslashreplace").decode(),
        "method": model.method,
        "classes": model.classes,
        "attributes": editor.attributes,
        "detail": studio.library.has_detail,
        "finds": model.cropper is not None,
        "directions": {name: len(rows) for name, rows in studio.directions.items()},
        "samples": studio.library.sample_names(),
        "clips": VIDEO_SUFFIXES,
        "most": MOST_IN_GRID,
        "megabytes": MOST_UPLOAD_MEGABYTES,
    }


def _route_swaps(app: FastAPI, studio: Studio) -> None:
    @app.post("/pictures")
    def upload(upload: _Upload, subject: Annotated[int, Query(ge=1)] = 1) -> dict[str, Any]:
        key = studio.library.add(upload, subject)
        return {"key": key, "subjects": studio.library.picture(key).subjects}

    @app.get("/pictures/{key}.png")
    def subject(key: str) -> Response:
        return _png(studio.subject(key)[0])

    @app.get("/direction.png")
    def end(number: Annotated[int, Query(ge=0, lt=3 * DIRECTIONS)], far: bool) -> Response:
        return _png(studio.end_of(number, 1 if far else -1)[0])

    @app.get("/swap.png")
    def swap(drawing: Annotated[Drawing, Query()]) -> Response:
        return _png(studio.draw(drawing))

    @app.get("/grid.png")
    def grid(pose: _Keys, style: _Keys) -> Response:
        return _png(studio.grid(pose, style))

    @app.get("/map")
    def data_map(by: Literal["content", "object"]) -> list[str | None]:
        return studio.map(by)


def _route_photos(app: FastAPI, editor: Editor) -> None:
    @app.get("/found")
    def found(photo: str, view: View) -> dict[str, Any]:
        return editor.describe(photo, view)

    @app.get("/before.jpg")
    def before(photo: str, view: View) -> Response:
        return _photo(editor.shot(photo, view).picture.copy(), ".jpg")

    @app.get("/after.{ending}")
    def after(ending: Literal["png", "jpg"], changes: _Changes) -> Response:
        picture, drawn = editor.result(changes)
        return _noting(drawn, _photo(picture, f".{ending}"))


def _route_clips(app: FastAPI, editor: Editor, closing: Callable[[], bool]) -> None:
    running: dict[str, Progress] = {}

    @app.post("/clips")
    def upload(upload: _Upload) -> dict[str, Any]:
        return editor.add_clip(upload)

    @app.get("/clips/{key}.jpg")
    def first_frame(key: str) -> Response:
        return _photo(editor.first_frame(key), ".jpg")

    @app.post("/animations/{job}")
    async def animate(job: str, changes: _Changes, request: Request) -> Response:
        async def until_left() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass

        left = asyncio.create_task(until_left())
        progress = running[job] = Progress(stopped=lambda: left.done() or closing())
        try:
            clip, drawn = await asyncio.to_thread(editor.animate, changes, progress)
        finally:
            left.cancel()
            running.pop(job, None)
        return _noting(drawn, Response(clip, media_type="video/mp4"))

    @app.get("/animations/{job}")
    def frames_done(job: str) -> int:
        return running[job].frames if job in running else 0


def _png(image: Tensor) -> Response:
    return Response(png_bytes(image), media_type=_TYPES[".png"])


def _photo(picture: Image.Image, suffix: str) -> Response:
    """Through the commands' own writer, which marks it as altered."""
    with tempfile.TemporaryDirectory() as folder:
        save_photo(picture, path := Path(folder, f"photo{suffix}"))
        return Response(path.read_bytes(), media_type=_TYPES[suffix])


def _noting(drawn: bool, response: Response) -> Response:
    if drawn:
        response.headers["Explorer-Drawn"] = "true"
    return response
