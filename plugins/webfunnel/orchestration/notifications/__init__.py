"""Send exactly one report per run to each channel."""
