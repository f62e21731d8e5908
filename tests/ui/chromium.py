"""Chromium, restricted to the loopback address, and a server for the app that it opens."""

import socket
from contextlib import closing, contextmanager
from threading import Thread
from urllib.parse import urlsplit

import uvicorn
from playwright.sync_api import expect, sync_playwright

from sandbox.stack.ports import HOST

TIMEOUT_MILLISECONDS = 60_000


@contextmanager
def launch_chromium():
    # The rule also covers Chromium's own DNS lookups.
    arguments = [f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}", "--no-proxy-server"]
    with sync_playwright() as playwright:
        expect.set_options(timeout=TIMEOUT_MILLISECONDS)
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium", args=arguments)


@contextmanager
def open_tab(chromium, **options):
    """Yield a page, and assert afterwards that the web UI requested no other host and raised no script error."""

    def record_external_request(request):
        if urlsplit(request.url).hostname != HOST and "/webfunnel/" in request.frame.url:
            external_urls.append(request.url)

    external_urls, errors = [], []
    with closing(chromium.new_page(**options)) as tab:
        tab.set_default_timeout(TIMEOUT_MILLISECONDS)
        tab.on("request", record_external_request)  # not `route`, which disables the cache that Back needs
        tab.on("pageerror", lambda error: errors.append(error.stack))
        yield tab
    assert external_urls == []
    assert [error for error in errors if "/webfunnel/" in error] == []


@contextmanager
def serve_app(app):
    """Serve the ASGI app in a thread, and yield its URL."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server((HOST, 0)) as listener:
        thread = Thread(target=server.run, args=([listener],))
        url = f"http://{HOST}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
