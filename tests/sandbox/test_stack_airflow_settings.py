from sandbox.stack import build_airflow_environment

DATABASE_URL = "postgresql://airflow@127.0.0.1/airflow"


def test_only_the_callers_airflow_variables_are_dropped(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", "postgresql://production")
    monkeypatch.setenv("AIRFLOW_HOME", "/elsewhere")
    monkeypatch.setenv("EDITOR", "ed")

    environment = build_airflow_environment(tmp_path, DATABASE_URL)

    assert "AIRFLOW_CONN_WAREHOUSE" not in environment
    assert environment["AIRFLOW_HOME"] == str(tmp_path)
    assert environment["EDITOR"] == "ed"


def test_each_home_keeps_its_own_secrets(tmp_path):
    first_key, reread_key, other_key = (
        build_airflow_environment(tmp_path / home, DATABASE_URL)["AIRFLOW__CORE__FERNET_KEY"] for home in "aab"
    )

    assert first_key == reread_key != other_key
