-- One row: the last date with spend, or the last final date of the funnel's campaign split if that is earlier.
select least(
    (select max(date) from ads_campaign_daily),
    (
        select max(date) from funnel_step_campaign_days
        where funnel_step_id = any(%(step_ids)s::bigint[]) and not provisional and not superseded
    )
) as day;
