"""Static files: the style sheet, the scripts, and Plotly from its installed package."""

import gzip
import zlib
from functools import cache
from importlib.resources import files

from fastapi import APIRouter, HTTPException, Request, Response

ASSET_DIRECTORIES = {
    "page.css": ("webfunnel.ui", "static"),
    "page.js": ("webfunnel.ui", "static"),
    "tables.js": ("webfunnel.ui", "static"),
    "explore.js": ("webfunnel.ui", "static"),
    "charts.js": ("webfunnel.ui", "static"),
    "plotly.min.js": ("plotly", "package_data"),
}

router = APIRouter()


@router.get("/static/{name}")
def serve_asset(request: Request, name: str) -> Response:
    """Return the file, with headers that let a browser cache it for a year."""
    if name not in ASSET_DIRECTORIES:
        raise HTTPException(404)
    headers = {"Cache-Control": "private, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    media_type = "text/css" if name.endswith(".css") else "text/javascript"
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_compress_asset(name), 200, headers | {"Content-Encoding": "gzip"}, media_type)
    return Response(_read_asset(name), 200, headers, media_type)


@cache
def get_asset_path(name: str) -> str:
    """Return the file's URL path, with a checksum of its content that invalidates browser caches."""
    return f"/static/{name}?v={zlib.crc32(_read_asset(name)):08x}"


@cache
def _compress_asset(name: str) -> bytes:
    return gzip.compress(_read_asset(name), compresslevel=6)


def _read_asset(name: str) -> bytes:
    package, directory = ASSET_DIRECTORIES[name]
    return (files(package) / directory / name).read_bytes()
