"""The Postgres warehouse: sessions, schema migrations and idempotent row replacement."""
