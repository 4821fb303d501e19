"""A page on this machine's loopback address, for trying a model by hand."""

import socket

from unbraid.apps.explorer.studio import Studio
from unbraid.data.inputs import ImagesLike
from unbraid.errors import UnbraidError
from unbraid.extras import require_extra
from unbraid.files import AnyPath
from unbraid.model import Model, as_model

DEFAULT_PORT = 8765


def explore(
    model: Model | AnyPath,
    data: ImagesLike | None = None,
    *,
    port: int = DEFAULT_PORT,
    find: bool = True,
) -> None:
    """Serve the explorer until interrupted, with the images of `data`. Port 0 takes a free one."""
    require_extra("explore")
    import uvicorn

    from unbraid.apps.explorer.server import build_app

    model = as_model(model).finding(find)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise UnbraidError(f"Cannot use port {port} ({error}). Choose another --port.") from error
    with listener:
        # asyncio leaves this off for a socket that it is given, and small answers then wait 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        images = None if data is None else model.open(data)
        app = build_app(Studio(model, images), closing=lambda: server.should_exit)
        print(f"Open http://127.0.0.1:{listener.getsockname()[1]}/ (Ctrl-C stops it)", flush=True)
        config = uvicorn.Config(app, log_level="warning", server_header=False, proxy_headers=False)
        server: uvicorn.Server = uvicorn.Server(config)
        server.run([listener])
