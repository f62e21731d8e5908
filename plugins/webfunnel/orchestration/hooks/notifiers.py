"""Construct and call the Airflow notifiers that `notify.notifiers` names."""

import inspect
import re
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import yaml
from airflow.sdk import BaseNotifier

from webfunnel.orchestration.notifications.idempotency import UnconfirmedDeliveryError
from webfunnel.orchestration.private_api import redact_secrets
from webfunnel.problems import Problem, RetryableError
from webfunnel.settings.notify import NotifierSettings


def create_notifier(settings: NotifierSettings) -> BaseNotifier:
    """Import the notifier's class, and construct it with its arguments."""
    class_path = settings.class_path
    try:
        notifier_type = resolve_name(class_path)
    except Exception as error:
        raise Problem(
            f"The notifier {class_path} cannot be imported: {_describe_error(error)}.",
            "Fix its class under notify.notifiers, or install its package on the workers and the DAG processor.",
        ) from error
    if not (isinstance(notifier_type, type) and issubclass(notifier_type, BaseNotifier)):
        raise Problem(f"{class_path} is not a subclass of BaseNotifier.", "Fix its class under notify.notifiers.")
    try:
        parameters = inspect.signature(notifier_type).parameters
        arguments = {name: _parse_argument(parameters.get(name), value) for name, value in settings.arguments.items()}
        return notifier_type(**arguments)
    except Exception as error:
        raise Problem(
            f"The notifier {class_path} cannot be constructed: {_describe_error(error)}.",
            "Fix its arguments under notify.notifiers.",
        ) from error


def call_notifier(notifier: BaseNotifier, context: Mapping[str, Any]) -> None:
    """Render the notifier's templates with `context`, and have it send its notification."""
    try:
        notifier(dict(context))  # a copy, because the notifier adds its template fields
    except Exception as error:
        error_type = UnconfirmedDeliveryError if _may_have_been_delivered(error) else RetryableError
        raise error_type(
            f"The notifier {type(notifier).__name__} failed: {_describe_error(error)}.",
            "Check its connection, and its arguments under notify.notifiers.",
        ) from error


def _parse_argument(parameter: inspect.Parameter | None, value: object) -> Any:
    """Return a number or a boolean if the parameter expects one, because the settings file has only text."""
    if parameter is None or not isinstance(value, str):
        return value
    # Providers' annotations are strings, which often name types that are imported only for type checking.
    type_names = {*re.findall(r"\w+", str(parameter.annotation)), type(parameter.default).__name__}
    return yaml.safe_load(value) if type_names & {"bool", "int", "float"} and "str" not in type_names else value


def _may_have_been_delivered(error: BaseException | None) -> bool:
    """Return whether a timeout or a reset connection caused `error`."""
    if error is None:
        return False
    is_interruption = isinstance(error, TimeoutError | ConnectionResetError)
    return is_interruption or _may_have_been_delivered(error.__cause__ or error.__context__)


def _describe_error(error: Exception) -> str:
    return redact_secrets(f"{type(error).__name__}: {error}").rstrip(".")
