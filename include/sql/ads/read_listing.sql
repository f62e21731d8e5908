-- One row, if the accounts of a configured customer id have been cached since the run was requested.
select accounts from ads_listings where listing = %(listing)s and read_at >= %(since)s;
