"""Simulated time, which all the soak's processes share through one file."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

CLOCK_VARIABLE = "SOAK_CLOCK"


@dataclass(frozen=True)
class SharedClock:
    """Runs at the real rate and can be advanced. Each line of `file` is a real time and the offset from then on."""

    file: Path

    def __call__(self):
        return self.convert_real_time(datetime.now(UTC))

    def convert_real_time(self, real_time):
        """Return the simulated time at `real_time`."""
        adjustments = [tuple(map(float, line.split())) for line in self.file.read_text().splitlines()]
        offset = max(
            (offset for since, offset in adjustments if since <= real_time.timestamp()), default=adjustments[0][1]
        )
        return datetime.fromtimestamp(real_time.timestamp() + offset, UTC)

    def advance_to(self, simulated_time):
        """Advance the clock to `simulated_time`. It never moves backward."""
        with self.file.open("a") as file:
            file.write(f"{time.time()} {simulated_time.timestamp() - time.time()}\n")
