"""The confidence interval of a conversion. It has its own module so that the analyses import no loader."""

from math import sqrt

Z_95_PERCENT = 1.959964


def compute_wilson_interval(success_count: int, trial_count: int) -> tuple[float, float]:
    """Return the bounds of the 95% Wilson score interval of a proportion. `trial_count` must be positive."""
    z_squared = Z_95_PERCENT**2
    center = (success_count + z_squared / 2) / (trial_count + z_squared)
    variance = success_count * (trial_count - success_count) / trial_count + z_squared / 4
    margin = Z_95_PERCENT * sqrt(variance) / (trial_count + z_squared)
    return center - margin if success_count else 0.0, center + margin if success_count < trial_count else 1.0
