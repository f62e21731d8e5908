"""Sessions and credentials from Airflow's connections."""
