"""Everything that depends on Airflow: DAGs, tasks, timetables, triggers, connections and notifications."""
