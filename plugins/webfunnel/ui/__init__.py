"""The web UI: the Funnels page inside Airflow."""
