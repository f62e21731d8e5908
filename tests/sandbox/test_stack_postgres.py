import socket

import psycopg
import pytest

from sandbox.stack import Postgres, StackError, create_temporary_directory


@pytest.fixture(scope="module")
def server():
    with create_temporary_directory() as directory, Postgres(directory, durable=False) as postgres:
        yield postgres


def fetch_value(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]


def test_data_survives_a_restart_and_a_second_creation(server):
    url = server.create_database("my shop")
    with psycopg.connect(url) as connection:
        connection.execute("create table words as select upper('café') as word")

    server.stop()
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(url)
    server.start()

    assert server.create_database("my shop") == url
    assert fetch_value(url, "select word from words") == "CAFÉ"


def test_it_listens_on_loopback_only(server):
    assert fetch_value(server.get_url("postgres"), "show listen_addresses") == "127.0.0.1"


def test_a_wrong_password_is_rejected(server):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(server.get_url("postgres"), password="wrong")


def test_a_free_port_is_used_if_the_preferred_port_is_in_use():
    with socket.create_server(("127.0.0.1", 0)) as listener, create_temporary_directory() as directory:
        used_port = listener.getsockname()[1]
        with Postgres(directory, port=used_port, durable=False) as postgres:
            assert int(fetch_value(postgres.get_url("postgres"), "show port")) == postgres.port != used_port


def test_a_failed_start_shows_the_log():
    with create_temporary_directory() as directory:
        (directory / "pgdata").mkdir()
        with pytest.raises(StackError, match=r"(?s)postgres exited with status.*pgdata"), Postgres(directory):
            pass
