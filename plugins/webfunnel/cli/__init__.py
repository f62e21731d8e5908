"""The `webfunnel` command."""
