# Airflow's official image, with webfunnel and the versions that its tests run on. Built by docker-compose.yaml.
FROM apache/airflow:slim-3.4.1-python3.14 AS airflow

COPY --chown=airflow:0 . /tmp/webfunnel
WORKDIR /tmp/webfunnel
# The FAB provider, which keeps Airflow's users, needs an older python-dateutil than the lock holds.
RUN grep -v '^python-dateutil==' requirements.txt > /tmp/constraints.txt \
    && pip install --no-cache-dir --constraint /tmp/constraints.txt --requirement deploy/requirements.txt

WORKDIR /opt/airflow
COPY --chown=airflow:0 dags dags
COPY --chown=airflow:0 plugins/webfunnel_plugin.py plugins/
# A new volume inherits this directory's mode, and every user of the image is in group 0.
RUN mkdir --mode=775 data

FROM airflow AS sandbox

RUN pip install --no-cache-dir --constraint /tmp/constraints.txt trustme
COPY --chown=airflow:0 sandbox sandbox
ENV NO_GCE_CHECK=true AWS_EC2_METADATA_DISABLED=true
