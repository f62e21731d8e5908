"""Any GA4 report as a typed table: its definition, its requests, and its loads."""
