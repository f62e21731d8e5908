"""Fake Google authentication for Google Ads: service accounts as for GA4, and refresh tokens."""

import secrets
from pathlib import Path

from sandbox.ads.errors import ApiError
from sandbox.ga4 import errors
from sandbox.ga4.auth import SCOPE_PREFIX, TOKEN_LIFETIME_SECONDS, FakeGoogleAuthServer, Identity, JsonResponse

ADS_SCOPE = f"{SCOPE_PREFIX}adwords"


class FakeAdsAuthServer(FakeGoogleAuthServer):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._grants: dict[tuple[str, ...], str] = {}

    def create_refresh_token(self, email: str) -> dict[str, str]:
        """Register a refresh token for `email` and return its OAuth client fields."""
        grant = {name: secrets.token_urlsafe() for name in ("client_id", "client_secret", "refresh_token")}
        self._grants[tuple(grant.values())] = email
        return grant | {"token_uri": self.token_uri}

    def exchange_assertion(self, form: dict[str, str]) -> JsonResponse:
        """Return the token endpoint's response to a refresh-token grant or a JWT grant."""
        if form.get("grant_type") != "refresh_token":
            code, response = super().exchange_assertion(form)
            email = self._verify_jwt(form.get("assertion", "")).get("sub")  # the user that the account impersonates
            if code != 200 or not email:
                return code, response
        else:
            email = self._grants.get((form["client_id"], form["client_secret"], form["refresh_token"]))
        if not email:
            return 400, {"error": "invalid_grant", "error_description": "Token has been expired or revoked."}
        return 200, {
            "access_token": self._issue_token(Identity(email, (ADS_SCOPE,))),
            "expires_in": TOKEN_LIFETIME_SECONDS,
        }

    def authenticate_caller(self, authorization: str | None) -> str:
        """Return the caller's email address. Raise an ApiError unless the token is valid for a Google Ads user."""
        try:
            identity = self.authenticate_bearer(authorization)
            self.check_scopes(identity.scopes, (ADS_SCOPE,))
        except errors.ApiError:
            raise ApiError("authentication_error", "OAUTH_TOKEN_INVALID", "The token is not valid.") from None
        if identity.email not in self.viewers:
            raise ApiError("authentication_error", "NOT_ADS_USER", "The user has no Google Ads account.")
        return identity.email
