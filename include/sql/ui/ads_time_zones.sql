-- One row per time zone of a Google Ads account.
select distinct time_zone from ads_accounts;
