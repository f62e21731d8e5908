"""Publication of warehouse tables: change tracking, and the destinations."""
