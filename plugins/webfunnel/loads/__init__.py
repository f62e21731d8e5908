"""What all sources share: the `Source` protocol, the planner, the runner and the load state."""
