"""Admitting only those who know the dashboard's token.

A script sends it as a bearer token. A browser brings it once, in the printed link, and is given a cookie.
"""

import secrets

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_REFUSAL = (
    "To sign in, open the link that 'adtune dashboard' printed. "
    "In a script, set MLFLOW_TRACKING_TOKEN to the token in that link."
)
# It takes the token out of the address bar. After a redirect, a browser would hold the cookie back if the
# link was clicked on another site.
_LANDING = '<!doctype html><title>MLflow</title><script>location.replace("/" + location.hash)</script>'


class SignIn:
    """ASGI middleware. It stands before every route, so it need not know any."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        self._session = secrets.token_hex(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app if scope["type"] == "lifespan" else self._answer(HTTPConnection(scope))
        await answer(scope, receive, send)

    def _answer(self, request: HTTPConnection) -> ASGIApp:
        is_http = request.scope["type"] == "http"
        if is_http and request.scope["path"] == "/" and _same(request.query_params.get("token"), self._token):
            return self._landing(request)
        if self._has_bearer_token(request) or self._has_cookie(request):
            return self._app
        if is_http:
            return PlainTextResponse(_REFUSAL, 401, {"WWW-Authenticate": "Bearer"})
        return WebSocketClose(code=1008)

    def _landing(self, request: HTTPConnection) -> Response:
        page = HTMLResponse(_LANDING, headers={"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"})
        page.set_cookie(_cookie_name(request), self._session, httponly=True, samesite="strict")
        return page

    def _has_bearer_token(self, request: HTTPConnection) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and _same(token, self._token)

    def _has_cookie(self, request: HTTPConnection) -> bool:
        """SameSite ignores ports, so the cookie also comes with requests that other local pages make."""
        origin = f"http://{request.headers.get('host')}"
        return (
            _same(request.cookies.get(_cookie_name(request)), self._session)
            and request.headers.get("origin", origin) == origin
            and request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
        )


def _cookie_name(request: HTTPConnection) -> str:
    """A host's ports share their cookies. The port that the browser sees tells two dashboards apart."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"adtune-{port if port.isascii() and port.isdigit() else 80}"


def _same(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(), secret.encode())
