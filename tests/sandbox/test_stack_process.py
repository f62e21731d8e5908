import socket
import subprocess
import sys

import psutil
import pytest

from sandbox.stack.directories import CHECKOUT
from sandbox.stack.ports import HOST, find_free_port
from sandbox.stack.process import Process, StackError, is_alive, stop_recorded_process, wait_until
from sandbox.stack.service import Service

NEW_SESSION_SCRIPT = "import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(60)"

PARENT_SCRIPT = """
import pathlib, sys, time
from sandbox.stack.process import Process
process = Process("script", pathlib.Path(sys.argv[1]), ["/bin/sleep", "60"])
process.start()
print(process.pid, flush=True)
time.sleep(60)
"""


def create_shell_process(directory, text):
    return Process("script", directory, ["/bin/sh", "-c", text], grace_seconds=0.2)


def start_and_read_pid(process):
    process.start()
    assert wait_until(process.log.read_text, timeout=10)
    return psutil.Process(int(process.log.read_text()))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("sleep 60 & echo $!; wait", id="child"),
        pytest.param("sleep 60 & echo $!", id="orphan"),
        pytest.param("trap '' TERM; echo $$; sleep 60", id="ignores the signal"),
        pytest.param(
            f"'{sys.executable}' -c '{NEW_SESSION_SCRIPT}' & wait",
            id="child in its own session",
        ),
    ],
)
def test_stopping_leaves_no_process(tmp_path, text):
    process = create_shell_process(tmp_path, text)
    descendant = start_and_read_pid(process)

    process.stop()

    assert not is_alive(descendant)


def test_a_program_exits_when_its_parent_is_killed(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT_SCRIPT, tmp_path], cwd=CHECKOUT, stdout=subprocess.PIPE
    ) as parent:
        program = psutil.Process(int(parent.stdout.readline()))
        parent.kill()

    assert wait_until(lambda: not is_alive(program), timeout=10)


def test_a_start_stops_the_process_in_an_existing_pid_file(tmp_path):
    first, second = create_shell_process(tmp_path, "echo $$; sleep 60"), create_shell_process(tmp_path, "true")
    orphan = start_and_read_pid(first)

    second.run()

    assert not is_alive(orphan)
    first.stop()


def test_a_process_with_a_reused_pid_is_not_stopped(tmp_path):
    process = create_shell_process(tmp_path, "echo $$; sleep 60")
    unrelated_process = start_and_read_pid(process)
    stale_pid_file = tmp_path / "stale.pid"
    stale_pid_file.write_text(f"{unrelated_process.pid} {unrelated_process.create_time() - 3600} 15")

    stop_recorded_process(stale_pid_file)

    assert is_alive(unrelated_process)
    process.stop()


def test_a_failure_shows_the_end_of_the_log(tmp_path):
    with pytest.raises(StackError, match=r"(?s)script exited with status 3.*disk full"):
        create_shell_process(tmp_path, "echo disk full >&2; exit 3").run()


def test_a_service_starts_on_another_port_if_its_own_is_bound_during_its_start(tmp_path):
    class Server(Service):
        port, process = None, None

        def start(self):
            self.port = find_free_port(self.port)
            if not self.process:
                self.competitor = socket.create_server((HOST, self.port))
            command = [sys.executable, "-m", "http.server", "--bind", HOST, str(self.port)]
            self.process = Process("server", tmp_path, command)
            self.process.start()
            self.process.wait_until(lambda: self.process.is_listening(self.port))

        def stop(self):
            self.process.stop()

    with Server() as server, server.competitor:
        assert server.port != server.competitor.getsockname()[1]
        assert server.process.is_listening(server.port)
