import socket
import threading

import pytest
from local_hub import TOKEN, Hub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A local Hub, to which the client is logged in. No other address can be reached."""
    from huggingface_hub import constants

    def only_the_hub(host, port, *rest, **options):
        assert (host, int(port)) == server.server_address, f"{host} is not the stand-in"
        return look_up(host, port, *rest, **options)

    server, look_up, home = Hub(), socket.getaddrinfo, tmp_path / "client"
    monkeypatch.setattr(socket, "getaddrinfo", only_the_hub)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    for name, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(home),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
