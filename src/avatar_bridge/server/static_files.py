"""The page's static files. They hold no data and no token."""

from functools import cache
from pathlib import Path

from websockets.datastructures import Headers
from websockets.http11 import Response

_WEB_DIRECTORY = Path(__file__).parent.parent / "web"
# Not `mimetypes`: on Windows it reads the registry, where .js is often text/plain.
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def _index_files() -> dict[str, Path]:
    """Return the files that may be served, by URL path."""
    files = {
        f"/{path.relative_to(_WEB_DIRECTORY).as_posix()}": path
        for path in _WEB_DIRECTORY.rglob("*")
        if path.suffix in _CONTENT_TYPES
    }
    return {**files, "/": files["/index.html"]}


def build_static_response(url_path: str, host: str) -> Response | None:
    """Return the response for `url_path`, or None if there is no such file. `host` is the validated `Host` header."""
    if not (path := _index_files().get(url_path)):
        return None
    body = path.read_bytes()
    # WebKit, which Copilot's webview uses, has not always counted a socket as 'self'.
    socket_source = f"ws://{host}" if not host.startswith("[") else ""
    security_policy = (
        f"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        f"connect-src 'self' {socket_source}; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    )
    headers = {
        "Content-Type": f"{_CONTENT_TYPES[path.suffix]}; charset=utf-8",
        "Content-Length": str(len(body)),
        "Content-Security-Policy": security_policy,
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
        "Connection": "close",
    }
    return Response(200, "OK", Headers(headers), body)
