"""Serves the demo's data and fake servers to a separate Airflow, as in the demo profile of docker-compose.yaml.

It reads that Airflow's environment variables, and provides the servers, settings and tables that they refer to.
"""

import argparse
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from sandbox.sample import SampleShop

REQUIRED_VARIABLES = ("GA4_EMULATOR_HOST", "GOOGLE_ADS_EMULATOR_HOST", "WEBFUNNEL_CONFIG", "AIRFLOW_CONN_WAREHOUSE")
EXPORT_INTERVAL_SECONDS = 3600


def main() -> None:
    """Validate the environment and serve until SIGINT or SIGTERM."""
    parser = argparse.ArgumentParser(prog="python -m sandbox.serve", description=__doc__)
    parser.add_argument("--bind", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    bind = parser.parse_args().bind
    # An Airflow without the emulator variables has a production warehouse, which must not receive sample data.
    if missing := [name for name in REQUIRED_VARIABLES if not os.environ.get(name)]:
        parser.error(f"{', '.join(missing)} must be set. With Compose, add --env-file deploy/demo.env after .env.")
    ga4_host, ads_host, settings, warehouse_url = (os.environ[name] for name in REQUIRED_VARIABLES)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        ga4_address, ads_address = (f"{bind}:{host.rpartition(':')[2]}" for host in (ga4_host, ads_host))
        serve_sample(ga4_address, ads_address, Path(settings), warehouse_url)


def serve_sample(ga4_address: str, ads_address: str, settings: Path, warehouse_url: str) -> None:
    """Write the sample data, start the fake servers and update the export hourly. Does not return."""
    sample = SampleShop(settings, warehouse_url)
    sample.analytics.host, sample.ads.host = ga4_address, ads_address
    with sample.analytics:
        sample.add_funnel(os.environ)
        with sample.ads:  # started last, because its open port is the readiness signal
            print(f"Serving Google Analytics on {ga4_address} and Google Ads on {ads_address}", flush=True)
            while True:
                time.sleep(EXPORT_INTERVAL_SECONDS)
                sample.update_export()


if __name__ == "__main__":
    main()
