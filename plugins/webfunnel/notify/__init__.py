"""A run's report, and its rendering as an email or a chat message."""
