"""All SQL, one purpose a file. Installed as `webfunnel.sql`."""
