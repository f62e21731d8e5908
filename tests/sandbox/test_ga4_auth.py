import time
from datetime import date

import grpc
import pytest
from google.analytics.data_v1beta import BetaAnalyticsDataClient
from google.api_core.exceptions import PermissionDenied, Unauthenticated
from google.auth import crypt, iam, impersonated_credentials, jwt
from google.auth.exceptions import RefreshError
from google.auth.transport.requests import Request
from google.oauth2.credentials import Credentials as Bearer
from google.oauth2.service_account import Credentials

from sandbox.events import Event, make_events
from sandbox.ga4 import FakeGA4Server
from sandbox.ga4.auth import FakeGoogleAuthServer

VIEWER, NON_VIEWER = "reader@sandbox.example", "robot@sandbox.example"
READONLY_SCOPE = "https://www.googleapis.com/auth/analytics.readonly"
CLOUD_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
Transport = BetaAnalyticsDataClient.get_transport_class("grpc")


@pytest.fixture
def auth(tmp_path, monkeypatch):
    with FakeGoogleAuthServer(tmp_path) as auth:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(auth.ca_file))
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        auth.viewers.add(VIEWER)
        yield auth


@pytest.fixture
def ga(auth):
    with FakeGA4Server(auth=auth) as ga:
        ga.add_property(1, make_events([Event(date(2025, 3, 1), "ann")]))
        yield ga


@pytest.fixture
def send_request(ga, auth):
    def send_request(credentials, self_signed=True):
        tls = grpc.ssl_channel_credentials(auth.ca_file.read_bytes())
        if credentials is None:
            transport = Transport(channel=grpc.secure_channel(ga.host, tls))
        else:
            transport = Transport(
                host=ga.host,
                credentials=credentials,
                ssl_channel_credentials=tls,
                always_use_jwt_access=self_signed,
            )
        with BetaAnalyticsDataClient(transport=transport) as client:
            client.get_metadata(name="properties/1/metadata")
        return ga.calls[-1]

    return send_request


def create_credentials(auth, email, scope=READONLY_SCOPE):
    return Credentials.from_service_account_info(auth.create_key(email), scopes=[scope])


def create_signed_bearer(key, age_seconds=0, **claims):
    issued_at = int(time.time()) - age_seconds
    claims = {"iss": key["client_email"], "iat": issued_at, "exp": issued_at + 3600, **claims}
    return Bearer(jwt.encode(crypt.RSASigner.from_service_account_info(key), claims).decode())


@pytest.mark.parametrize("self_signed", [True, False])
def test_viewer_is_authorized(auth, send_request, self_signed):
    call = send_request(create_credentials(auth, VIEWER), self_signed)
    assert (call.status, call.caller, call.scopes) == ("OK", VIEWER, (READONLY_SCOPE,))
    assert call.metadata["authorization"].startswith("Bearer ey") == self_signed


def test_non_viewer_is_denied(auth, send_request):
    with pytest.raises(PermissionDenied, match="sufficient permissions"):
        send_request(create_credentials(auth, NON_VIEWER))


@pytest.mark.parametrize("self_signed", [True, False])
def test_cloud_platform_scope_is_insufficient(auth, send_request, self_signed):
    with pytest.raises(PermissionDenied) as raised:
        send_request(create_credentials(auth, VIEWER, CLOUD_SCOPE), self_signed)
    assert raised.value.reason == "ACCESS_TOKEN_SCOPE_INSUFFICIENT"


def test_bearer_token_must_be_present_unexpired_and_have_the_service_audience(auth, send_request):
    key = auth.create_key(VIEWER)
    assert send_request(create_signed_bearer(key, aud="https://analyticsdata.googleapis.com/")).status == "OK"
    with pytest.raises(Unauthenticated, match="missing required"):
        send_request(None)
    for bearer in (
        Bearer("x"),
        create_signed_bearer(key, 7200, scope=READONLY_SCOPE),
        create_signed_bearer(key, aud="https://other.example/"),
    ):
        with pytest.raises(Unauthenticated, match="invalid authentication"):
            send_request(bearer)


def test_wrong_key_is_rejected_by_the_api_and_the_token_endpoint(auth, send_request):
    key = auth.create_key(VIEWER) | {"private_key": auth.create_key(NON_VIEWER)["private_key"]}
    credentials = Credentials.from_service_account_info(key, scopes=[READONLY_SCOPE])
    with pytest.raises(Unauthenticated):
        send_request(credentials)
    with pytest.raises(RefreshError, match="invalid_grant"):
        credentials.refresh(Request())


def test_impersonation_authenticates_as_the_target(auth, send_request, monkeypatch):
    monkeypatch.setattr(iam, "_IAM_DOMAIN", auth.host)
    call = send_request(
        impersonated_credentials.Credentials(
            create_credentials(auth, NON_VIEWER, CLOUD_SCOPE), VIEWER, [READONLY_SCOPE]
        )
    )
    assert (call.caller, call.scopes) == (VIEWER, (READONLY_SCOPE,))


def test_impersonation_needs_a_source_with_the_iam_scope(auth):
    source = create_signed_bearer(auth.create_key(NON_VIEWER), scope=READONLY_SCOPE)
    credentials = impersonated_credentials.Credentials(
        source, VIEWER, [READONLY_SCOPE], iam_endpoint_override=auth.iam_endpoint.format(VIEWER)
    )
    with pytest.raises(RefreshError, match="insufficient authentication scopes"):
        credentials.refresh(Request())
