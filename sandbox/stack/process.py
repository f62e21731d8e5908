"""A background process that is stopped together with all its descendants."""

import os
import pwd
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from tenacity import RetryError, Retrying, retry_if_not_result, stop_after_delay, wait_exponential

GRACE_SECONDS = 10
LOG_TAIL_LINES = 30

# The watchdog's stdin closes when this process exits, even by SIGKILL. The watchdog then stops the program.
WATCHDOG = f"""
read -r _
kill -s "$1" "$2"
for _ in $(seq {GRACE_SECONDS}); do sleep 1; kill -s 0 -- "-$2" || exit; done
kill -s KILL -- "-$2"
"""


class StackError(RuntimeError):
    """A component of the stack failed to start, exited, or timed out."""


class PortInUseError(StackError):
    """A component exited because another program had bound its port."""


def wait_until(condition: Callable[[], object], timeout: float) -> bool:
    """Return whether `condition` became true within `timeout` seconds. Its exceptions propagate."""
    poll = Retrying(
        retry=retry_if_not_result(bool),
        stop=stop_after_delay(timeout),
        wait=wait_exponential(multiplier=0.01, max=0.5),
    )
    try:
        return bool(poll(condition))
    except RetryError:
        return False


@dataclass
class Process:
    """Writes `<name>.log` and `<name>.pid` to `directory`."""

    name: str
    directory: Path
    command: Sequence[str | Path]
    environment: Mapping[str, str] = field(default_factory=dict)
    user: pwd.struct_passwd | None = None
    stop_signal: signal.Signals = signal.SIGTERM
    grace_seconds: float = GRACE_SECONDS
    _child: subprocess.Popen[bytes] | None = field(default=None, init=False)
    _watchdog: subprocess.Popen[bytes] | None = field(default=None, init=False)

    @property
    def pid(self) -> int:
        return self._get_child().pid

    @property
    def log(self) -> Path:
        return self.directory / f"{self.name}.log"

    def start(self) -> None:
        """Start the program, after stopping any earlier instance."""
        self.stop()
        # In its own session the program does not receive Ctrl-C, so the stack stops in order.
        with self.log.open("wb") as log:
            self._child = subprocess.Popen(
                self.command,
                cwd=self.directory,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                user=self.user.pw_uid if self.user else None,
                group=self.user.pw_gid if self.user else None,
                extra_groups=[] if self.user else None,
            )
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG, "watchdog", self.stop_signal.name.removeprefix("SIG"), str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._pid_file.write_text(f"{self.pid} {psutil.Process(self.pid).create_time()} {self.stop_signal:d}")

    def run(self) -> None:
        """Run the program to completion. Raise `StackError` if its exit status is not 0."""
        try:
            self.start()
            if status := self._get_child().wait():
                raise self.build_error(f"exited with status {status}")
        finally:
            self.stop()

    def wait_until(self, is_healthy: Callable[[], bool], timeout: float = 60) -> None:
        """Wait until `is_healthy` returns true. Raise `StackError` if the program exits or `timeout` expires."""

        def is_alive_and_healthy() -> bool:
            self.check_running()
            return is_healthy()

        if not wait_until(is_alive_and_healthy, timeout):
            raise self.build_error(f"was not ready after {timeout:g} seconds")

    def is_listening(self, port: int) -> bool:
        """Return whether this program listens on `port`. Until it does, another program may answer there."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            return any(
                connection.status == psutil.CONN_LISTEN and connection.laddr.port == port
                for member in (process, *process.children(recursive=True))
                for connection in member.net_connections("tcp4")
            )
        return False

    def check_running(self) -> None:
        """Raise `StackError` if the program has exited."""
        if (status := self._get_child().poll()) is not None:
            error = self.build_error(f"exited with status {status}")
            raise PortInUseError(str(error)) if "address already in use" in str(error).lower() else error

    def build_error(self, description: str) -> StackError:
        """Return an error with `description` and the last lines of the log."""
        tail = self.log.read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        return StackError("\n".join([f"{self.name} {description}. The end of {self.log}:", *tail]))

    def stop(self) -> None:
        """Stop the program, whether this object started it or a process that has since been killed."""
        if self._child:
            _stop_process_tree(self._child.pid, self.stop_signal, self.grace_seconds)
            self._child.wait()
        if self._watchdog:
            self._watchdog.kill()
            self._watchdog.communicate()
        self._child = self._watchdog = None
        stop_recorded_process(self._pid_file)

    @property
    def _pid_file(self) -> Path:
        return self.directory / f"{self.name}.pid"

    def _get_child(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            raise StackError(f"{self.name} is not running")
        return self._child


def stop_recorded_process(pid_file: Path) -> None:
    """Stop the process that `pid_file` names, unless its pid has been reused."""
    with suppress(FileNotFoundError, ValueError, psutil.Error):
        pid, started_at, stop_signal = pid_file.read_text().split()
        if abs(psutil.Process(int(pid)).create_time() - float(started_at)) < 2:
            _stop_process_tree(int(pid), signal.Signals(int(stop_signal)), GRACE_SECONDS)
    pid_file.unlink(missing_ok=True)


def _stop_process_tree(leader_pid: int, stop_signal: signal.Signals, grace_seconds: float) -> None:
    """Send `stop_signal` to a session leader, then kill every remaining process of its tree."""
    processes = _list_process_tree(leader_pid)
    try:
        for leader in (process for process in processes if process.pid == leader_pid):
            with suppress(psutil.NoSuchProcess):
                leader.send_signal(stop_signal)
            _wait_for_exit({leader}, grace_seconds)
    finally:
        processes |= _list_process_tree(leader_pid)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        _wait_for_exit(processes, GRACE_SECONDS)


def _list_process_tree(leader_pid: int) -> set[psutil.Process]:
    """Return the session's processes, including orphans, and descendants that started their own session."""
    processes: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.NoSuchProcess):
            if pid and os.getsid(pid) == leader_pid:
                process = psutil.Process(pid)
                processes.update([process, *process.children(recursive=True)])
    return processes


def _wait_for_exit(processes: set[psutil.Process], timeout: float) -> None:
    # Not psutil.wait_procs: it waits for zombies, which a container may never reap.
    wait_until(lambda: not any(map(is_alive, processes)), timeout)


def is_alive(process: psutil.Process) -> bool:
    """Return whether `process` is running and is not a zombie."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
