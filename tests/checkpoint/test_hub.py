"""The real client of the Hugging Face hub, against a small server of our own."""

import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from aqt.checkpoint.location import locate, locate_beside
from aqt.runtime.errors import InputError

MODEL, WEIGHTS, PROCESSOR = "someone/detr", "model.safetensors", "preprocessor_config.json"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, hub = self.path.rpartition("/")[2], self.server
        status, error_code = 200, ""
        if failures := hub.failures.get((self.command, name)):
            status = failures.pop()
        elif not self.path.startswith(f"/{MODEL}/"):
            status, error_code = 401, "RepoNotFound"
        elif name not in hub.files:
            status, error_code = 404, "EntryNotFound"
        body = name.encode() if status == 200 else b""
        self.send_response(status)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("X-Error-Code", error_code)
        self.send_header("ETag", f'"{zlib.crc32(body)}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Each of its `files` holds its own name. `failures` lists the statuses that a request gets first."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.failures = {WEIGHTS, PROCESSOR}, {}
    address = f"http://127.0.0.1:{server.server_port}"
    settings = {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_ETAG_TIMEOUT": constants.DEFAULT_ETAG_TIMEOUT,  # whatever the environment says
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("huggingface_hub.utils._http.time", SimpleNamespace(sleep=lambda _: None))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    stop(server)


def stop(server):
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("times", [1, 3])
def test_a_busy_hub_is_asked_again(hub, status, times):
    hub.failures = {("HEAD", name): [status] * times for name in hub.files}
    assert (locate(MODEL).read_text(), locate_beside(MODEL, PROCESSOR).read_text()) == (WEIGHTS, PROCESSOR)


@pytest.mark.parametrize("status", [403, 429, 503])
@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_a_hub_that_keeps_failing_is_reported_with_its_status(hub, status, method):
    hub.failures = {(method, name): [status] * 99 for name in hub.files}
    with pytest.raises(InputError, match=f"{WEIGHTS}.*answers {status}"):
        locate(MODEL)
    with pytest.raises(InputError, match=f"{PROCESSOR}.*answers {status}"):
        locate_beside(MODEL, PROCESSOR)


def test_what_the_hub_lacks_is_absent_and_stays_so_without_a_network(hub):
    hub.files.remove(PROCESSOR)
    with pytest.raises(InputError, match="has no such model"):
        locate("someone/else")
    assert locate(MODEL).is_file() and locate_beside(MODEL, PROCESSOR) is None
    stop(hub)
    assert locate(MODEL).is_file() and locate_beside(MODEL, PROCESSOR) is None


def test_a_half_filled_cache_gives_no_default_preprocessing(hub, monkeypatch):
    locate(MODEL)
    stop(hub)
    with pytest.raises(InputError, match=f"{PROCESSOR}.*cannot be reached"):
        locate_beside(MODEL, PROCESSOR)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=f"{PROCESSOR}.*HF_HUB_OFFLINE"):
        locate_beside(MODEL, PROCESSOR)
