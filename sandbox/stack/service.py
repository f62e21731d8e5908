"""The base class of the stack's servers."""

from abc import ABC, abstractmethod
from typing import Self

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from sandbox.stack.process import PortInUseError


class Service(ABC):
    """Runs for the length of a `with` block, and can be stopped and started inside it."""

    @abstractmethod
    def start(self) -> None:
        """Start on the preferred port or, if it is in use, on a free one, and wait until healthy."""

    @abstractmethod
    def stop(self) -> None:
        """Stop every process that has been started."""

    # Another program can bind a port between its selection and the server's start.
    @retry(retry=retry_if_exception_type(PortInUseError), stop=stop_after_attempt(3), reraise=True)
    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
