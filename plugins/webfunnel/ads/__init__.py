"""The Google Ads source: query parsers, the API client, and the loads of each query's table."""
