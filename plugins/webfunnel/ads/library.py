"""The google-ads library, which is optional and slow to import. Only this module depends on its package layout."""

import gc
from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from webfunnel.extras import translate_import_errors
from webfunnel.problems import Problem


def list_api_versions() -> list[str]:
    """Return the API versions of the installed library, oldest first."""
    with translate_import_errors():
        package = import_module("google.ads.googleads")
    versions = [module.name for module in iter_modules(package.__path__) if module.name[1:].isdigit()]
    return sorted(versions, key=lambda version: int(version[1:]))


def resolve_api_version(requested_version: str | None) -> str:
    """Return `requested_version`, or by default the newest version of the installed library."""
    versions = list_api_versions()
    if requested_version and requested_version not in versions:
        raise Problem(
            f"The installed google-ads library has no API version {requested_version}.",
            f"Set ads.api_version to one of {', '.join(versions)}, or upgrade google-ads.",
        )
    return requested_version or versions[-1]


def get_row_type(version: str) -> Any:
    """Return the protobuf class of one result row."""
    return _import_api_module(version, "services").GoogleAdsRow.pb()


def get_batch_type(version: str) -> Any:
    """Return the protobuf class of one batch of a streamed response."""
    return _import_api_module(version, "services").SearchGoogleAdsStreamResponse.pb()


def get_failure_type(version: str) -> Any:
    """Return the protobuf class of the error details in a failed call's trailing metadata."""
    return _import_api_module(version, "errors").GoogleAdsFailure.pb()


def create_secure_channel(version: str, endpoint: str, credentials: Any, options: Sequence[tuple[str, int]]) -> Any:
    """Return a TLS channel to `endpoint` that authenticates with `credentials`."""
    transport_type = _get_search_service_type(version).get_transport_class("grpc")
    return transport_type.create_channel(endpoint, credentials, options=options)


def create_search_service(version: str, channel: Any) -> Any:
    """Return a `GoogleAdsServiceClient` whose `search_stream` yields serialized batches, for the columnar decoder."""
    service_type = _get_search_service_type(version)
    request_type = _import_api_module(version, "services").SearchGoogleAdsStreamRequest
    method = f"/google.ads.googleads.{version}.services.GoogleAdsService/SearchStream"
    # The library has no option to skip deserialization, so a subclass overrides the transport's public stub property.
    stub = channel.unary_stream(method, request_type.serialize)
    overrides = {"search_stream": property(lambda _: stub)}
    transport_type = type("RawStreamTransport", (service_type.get_transport_class("grpc"),), overrides)
    return service_type(transport=transport_type(channel=channel))


def create_field_service(version: str, channel: Any) -> Any:
    """Return a `GoogleAdsFieldServiceClient` on `channel`."""
    service_type = _import_api_module(version, "services.services.google_ads_field_service").GoogleAdsFieldServiceClient
    return service_type(transport=service_type.get_transport_class("grpc")(channel=channel))


def _get_search_service_type(version: str) -> Any:
    return _import_api_module(version, "services.services.google_ads_service").GoogleAdsServiceClient


def _import_api_module(version: str, module: str) -> Any:
    # The first import of a version creates thousands of classes, which would trigger useless garbage collections.
    was_gc_enabled = gc.isenabled()
    gc.disable()
    try:
        return import_module(f"google.ads.googleads.{version}.{module}")
    finally:
        if was_gc_enabled:
            gc.enable()
