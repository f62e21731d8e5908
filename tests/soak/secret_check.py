"""Check that no secret is in any log, XCom or email."""

AIRFLOW_TABLES = ("xcom_v2", "rtif_v2", "log")  # XComs, the tasks' arguments and the audit log


def read_texts(deployment, mails):
    """Return every log, email and Airflow table as text, by kind and location."""
    logs = {("log", str(log)): log.read_text(errors="replace") for log in deployment.directory.rglob("*.log")}
    tables = {
        (f"{table} table", "Airflow's database"): str(
            deployment.airflow.execute_sql(f"select record::text from {table} as record")
        )
        for table in AIRFLOW_TABLES
    }
    emails = {
        ("email", f"{index} {mail.subject}"): mail.raw + mail.text + mail.html for index, mail in enumerate(mails)
    }
    return logs | tables | emails


def find_leaks(texts, secrets):
    for (kind, location), text in texts.items():
        for name in {name for secret, name in secrets.items() if secret in text}:
            yield f"The {kind} ({location}) contains {name}."


def generate_mutations(texts, secrets):
    """Yield inputs with each kind of secret appended to one text of each kind."""
    locations = {kind: (kind, location) for kind, location in texts}
    for name, secret in {name: secret for secret, name in secrets.items()}.items():
        for kind, location in locations.items():
            yield f"{name} in the {kind}", ({location: f"{texts[location][:1000]}{secret}"}, secrets)
