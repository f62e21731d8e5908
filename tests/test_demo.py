import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from itertools import takewhile

import httpx
import psutil
import pytest

from tests.support import ROOT


@pytest.mark.slow
def test_the_demo_loads_everything_then_fails_on_request_on_another_port_and_stops_on_ctrl_c(scratch_directory):
    command = [sys.executable, "-m", "sandbox.demo", "--directory", scratch_directory / "demo"]
    first_run = subprocess.run([*command, "--once"], cwd=ROOT, capture_output=True, text=True, check=False)
    assert first_run.returncode == 0, first_run.stdout
    assert "Started registration  █" in first_run.stdout
    assert "ga4_export: success\nfunnel_analyses: success" in first_run.stdout

    with socket.socket() as port_blocker:
        port_blocker.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # the first run left it in TIME_WAIT
        with suppress(OSError):  # the port is already in use, which has the same effect
            port_blocker.bind(("127.0.0.1", 8080))
            port_blocker.listen()
        with subprocess.Popen([*command, "--fail-ga4"], cwd=ROOT, stdout=subprocess.PIPE, text=True) as demo:
            try:
                output = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
                addresses = dict(re.findall(r"(\w+) +(http://\S+)", output))
                messages = httpx.get(f"{addresses['Inbox']}/api/v1/messages", trust_env=False).json()["messages"]
                login = re.search(r"Read-only: user (?P<username>\w+), password (?P<password>\S+)", output)
                token = httpx.post(f"{addresses['Airflow']}/auth/token", json=login.groupdict(), trust_env=False)
                child_processes = psutil.Process(demo.pid).children(recursive=True)
            finally:
                demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert token.is_success
    assert "Started registration  █" in output
    assert "Steps added" not in output
    assert not addresses["Airflow"].endswith(":8080")
    subjects = [message["Subject"] for message in reversed(messages) if "web_funnel" in message["Subject"]]
    assert [re.search("succeeded|failed", subject, re.IGNORECASE)[0].lower() for subject in subjects] == [
        "succeeded",
        "failed",
    ]
    _, remaining_processes = psutil.wait_procs(child_processes, timeout=15)
    assert [process for process in remaining_processes if process.status() != psutil.STATUS_ZOMBIE] == []
