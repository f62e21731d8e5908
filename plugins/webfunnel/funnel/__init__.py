"""The funnel source: step definitions, and the loads of their visitors."""
