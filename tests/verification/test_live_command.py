"""`make test-live`, with a generated key, against the fake server over TLS."""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from sandbox.events import make_events
from sandbox.ga4 import FakeGA4Server
from sandbox.ga4.auth import FakeGoogleAuthServer
from tests.support import ROOT, generate_events

READER = "reader@sandbox.example"


@pytest.mark.slow
def test_the_contract_tests_run_against_the_named_property(tmp_path):
    today = datetime.now(UTC).date()
    with FakeGoogleAuthServer(tmp_path) as auth, FakeGA4Server(auth=auth) as ga:
        auth.viewers.add(READER)
        ga.add_property(77, make_events(generate_events(today - timedelta(days=40), today)), time_zone="Asia/Tokyo")
        (tmp_path / "key.json").write_text(json.dumps(auth.create_key(READER)))
        certificates = dict.fromkeys(["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "REQUESTS_CA_BUNDLE"], str(auth.ca_file))

        def run_make(*variables):
            command = ["make", "--assume-old=install", "test-live", f"ENDPOINT={ga.host}", *variables]
            process = subprocess.run(command, cwd=ROOT, env=os.environ | certificates, capture_output=True, text=True)
            return process.returncode, process.stdout + process.stderr

        exit_code, output = run_make("PROPERTY_ID=77", f"KEY_FILE={tmp_path / 'key.json'}")
        assert exit_code == 0, output
        assert {call.caller for call in ga.calls if call.status == "OK"} == {READER}
        for variables, message in [
            (["PROPERTY_ID=77"], "Usage: make test-live"),
            (["PROPERTY_ID=78", f"KEY_FILE={tmp_path / 'key.json'}"], "The property cannot be read"),
        ]:
            exit_code, output = run_make(*variables)
            assert (bool(exit_code), message in output) == (True, True), output
