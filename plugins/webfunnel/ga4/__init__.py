"""The GA4 Data API: requests, rows, errors and quota."""
