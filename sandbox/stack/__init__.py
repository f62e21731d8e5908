"""Postgres, Airflow, Mailpit and Redis, run on the loopback interface without Docker."""

from sandbox.stack.airflow import Airflow
from sandbox.stack.airflow_settings import build_airflow_environment
from sandbox.stack.celery import CeleryAirflow
from sandbox.stack.directories import create_temporary_directory
from sandbox.stack.mailpit import Mail, Mailpit
from sandbox.stack.postgres import Postgres
from sandbox.stack.process import StackError
from sandbox.stack.redis import Redis

__all__ = [
    "Airflow",
    "CeleryAirflow",
    "Mail",
    "Mailpit",
    "Postgres",
    "Redis",
    "StackError",
    "build_airflow_environment",
    "create_temporary_directory",
]
