"""Fake Google authentication: service-account keys, the token endpoint and impersonation.

Tokens expire by the system clock, because clients sign with that clock.
"""

import json
import re
import secrets
import ssl
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, unquote

import grpc
import trustme
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from google.auth import jwt

from sandbox.ga4 import errors

SCOPE_PREFIX = "https://www.googleapis.com/auth/"
ANALYTICS_SCOPES = (f"{SCOPE_PREFIX}analytics.readonly", f"{SCOPE_PREFIX}analytics")
IAM_SCOPES = (f"{SCOPE_PREFIX}cloud-platform", f"{SCOPE_PREFIX}iam")
TOKEN_AUDIENCE = "https://oauth2.googleapis.com/token"
JWT_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
TOKEN_LIFETIME_SECONDS = 3599

JsonResponse = tuple[int, dict[str, Any]]


class Identity(NamedTuple):
    email: str
    scopes: tuple[str, ...]


class FakeGoogleAuthServer:
    """Serves HTTPS from construction until `close` or the end of a `with` block.

    To impersonate a service account, pass `iam_endpoint.format(email)` as google-auth's `iam_endpoint_override`, or
    set `google.auth.iam._IAM_DOMAIN` to `host`. Replacing `_IAM_ENDPOINT` has no effect.
    """

    def __init__(self, directory: Path) -> None:
        self.viewers: set[str] = set()
        self._public_keys: dict[str, dict[str, bytes]] = {}
        self._tokens: dict[str, tuple[Identity, float]] = {}

        authority = trustme.CA()
        self._certificate = authority.issue_cert("127.0.0.1", "localhost")
        directory.mkdir(parents=True, exist_ok=True)
        self.ca_file = directory / "ca.pem"
        authority.cert_pem.write_to_path(self.ca_file)

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._certificate.configure_cert(tls)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"auth": self}))
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.token_uri = f"https://{self.host}/token"
        self.iam_endpoint = f"https://{self.host}/v1/projects/-/serviceAccounts/{{}}:generateAccessToken"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the HTTPS server."""
        self._server.shutdown()
        self._server.server_close()

    def create_key(self, email: str) -> dict[str, str]:
        """Register a new key pair for `email` and return its service-account key file as a dict."""
        key, key_id = rsa.generate_private_key(public_exponent=65537, key_size=2048), secrets.token_hex(20)
        public_key = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        self._public_keys.setdefault(email, {})[key_id] = public_key
        return {
            "type": "service_account",
            "project_id": "sandbox",
            "private_key_id": key_id,
            "private_key": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
            "client_email": email,
            "token_uri": self.token_uri,
        }

    def build_grpc_credentials(self) -> grpc.ServerCredentials:
        """Return TLS credentials for a gRPC server, signed by the authority in `ca_file`."""
        chain = b"".join(pem.bytes() for pem in self._certificate.cert_chain_pems)
        return grpc.ssl_server_credentials([(self._certificate.private_key_pem.bytes(), chain)])

    def authenticate_bearer(self, authorization: str | None) -> Identity:
        """Return the identity of a bearer token: an access token from this server, or a JWT of a registered key."""
        if not authorization or not authorization.startswith("Bearer "):
            raise errors.build_missing_credentials_error()
        bearer = authorization.removeprefix("Bearer ")
        if bearer in self._tokens and time.time() < self._tokens[bearer][1]:
            return self._tokens[bearer][0]
        claims = self._verify_jwt(bearer)
        if claims.get("aud") == f"https://{errors.SERVICE}/":
            return Identity(claims["iss"], tuple(claims.get("scope", "").split()) or ANALYTICS_SCOPES)
        if claims.get("aud") or not claims.get("scope"):
            raise errors.build_invalid_credentials_error()
        return Identity(claims["iss"], tuple(claims["scope"].split()))

    def check_scopes(self, scopes: tuple[str, ...], accepted: tuple[str, ...] = ANALYTICS_SCOPES) -> None:
        """Raise PERMISSION_DENIED unless one of `scopes` is in `accepted`."""
        if not set(scopes) & set(accepted):
            raise errors.build_scope_error()

    def exchange_assertion(self, form: dict[str, str]) -> JsonResponse:
        """Return the token endpoint's response to the JWT grant in `form`."""
        if form.get("grant_type") != JWT_GRANT:
            return 400, {"error": "unsupported_grant_type", "error_description": "Invalid grant_type."}
        claims = self._verify_jwt(form.get("assertion", ""))
        if claims.get("aud") not in (TOKEN_AUDIENCE, self.token_uri):
            return 400, {"error": "invalid_grant", "error_description": "Invalid JWT Signature."}
        if not (scopes := tuple(claims.get("scope", "").split())):
            return 400, {"error": "invalid_scope", "error_description": "Invalid OAuth scope provided."}
        token = self._issue_token(Identity(claims["iss"], scopes))
        return 200, {"access_token": token, "expires_in": TOKEN_LIFETIME_SECONDS, "token_type": "Bearer"}

    def impersonate_account(self, email: str, scopes: list[str], authorization: str | None) -> JsonResponse:
        """Return the generateAccessToken response for `email`. The caller needs an IAM scope."""
        try:
            self.check_scopes(self.authenticate_bearer(authorization).scopes, IAM_SCOPES)
        except errors.ApiError as error:
            code = 401 if error.code == grpc.StatusCode.UNAUTHENTICATED else 403
            return code, {"error": {"code": code, "message": error.message, "status": error.code.name}}
        token = self._issue_token(Identity(email, tuple(scopes)))
        expiry = datetime.fromtimestamp(self._tokens[token][1], UTC)
        return 200, {"accessToken": token, "expireTime": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}

    def _issue_token(self, identity: Identity) -> str:
        token = f"sandbox.{secrets.token_urlsafe()}"
        self._tokens[token] = identity, time.time() + TOKEN_LIFETIME_SECONDS
        return token

    def _verify_jwt(self, token: str) -> dict[str, Any]:
        """Return the claims of an unexpired JWT that its issuer signed, or an empty dict."""
        try:
            issuer = jwt.decode(token, verify=False)["iss"]
            return dict(jwt.decode(token, certs=self._public_keys[issuer]))
        except (ValueError, KeyError):
            return {}


class _Handler(BaseHTTPRequestHandler):
    auth: FakeGoogleAuthServer

    def do_POST(self) -> None:
        """Route the request to the token endpoint or the impersonation endpoint."""
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        account = re.fullmatch("/v1/projects/-/serviceAccounts/(.+):generateAccessToken", unquote(self.path))
        if self.path == "/token":
            code, response = self.auth.exchange_assertion(dict(parse_qsl(body)))
        elif account:
            scopes = json.loads(body).get("scope") or []
            code, response = self.auth.impersonate_account(account[1], scopes, self.headers["Authorization"])
        else:
            code, response = 404, {"error": "not_found"}
        content = json.dumps(response).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Suppress the request log."""
