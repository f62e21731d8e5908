-- One row per campaign and measure that has an amount, or spend on a date whose amount is not known.
-- A measure is a step's id, for its visitors, or 'revenue'. The `missing_` arrays list the dates without known spend.
with loaded_days as (
    select funnel_step_id::text as measure, date, complete
    from funnel_step_campaign_days
    where funnel_step_id = any(%(step_ids)s::bigint[]) and date between %(first)s and %(last)s and not superseded
    union all
    select 'revenue', date, complete
    from funnel_campaign_revenue_days
    where property_id = %(property_id)s and date = any(%(revenue_dates)s::date[])
),
amounts as not materialized (
    select funnel_step_id::text as measure, date, customer_id, campaign_id, visitors::numeric as amount
    from funnel_step_campaign_visitors
    join funnel_step_campaign_days using (funnel_step_id, date)
    where funnel_step_id = any(%(step_ids)s::bigint[]) and date between %(first)s and %(last)s and not superseded
    union all
    select 'revenue', date, customer_id, campaign_id, revenue
    from funnel_campaign_revenue
    where property_id = %(property_id)s and date = any(%(revenue_dates)s::date[])
),
spend as not materialized (
    select date, customer_id, campaign_id, cost from ads_campaign_daily where date between %(first)s and %(last)s
),
totals as (
    select
        customer_id,
        campaign_id,
        measure,
        sum(amount) as amount,
        sum(amount) filter (where missing.date is null) as matched_amount,
        bool_or(spend.date is null and missing.date is null) as has_days_without_spend
    from amounts
    left join spend using (date, customer_id, campaign_id)
    left join unnest(%(missing_customer_ids)s::text[], %(missing_dates)s::date[]) as missing (customer_id, date)
        using (customer_id, date)
    group by customer_id, campaign_id, measure
),
-- On these dates, a campaign without an amount did not necessarily have 0.
incomplete_days as (
    select measure, %(first)s::date + day_offset as date
    from (select distinct measure from loaded_days) as measures
    cross join generate_series(0, %(last)s::date - %(first)s::date) as day_offset
    except
    select measure, date from loaded_days where complete
),
unmatched_spend as (
    select customer_id, campaign_id, measure, sum(cost) as unmatched_cost, count(*) as unmatched_day_count
    from (
        select date, customer_id, campaign_id, measure from incomplete_days join spend using (date)
        except
        select date, customer_id, campaign_id, measure from incomplete_days join amounts using (measure, date)
    ) as unmatched
    join spend using (date, customer_id, campaign_id)
    group by customer_id, campaign_id, measure
)
select * from totals full join unmatched_spend using (customer_id, campaign_id, measure);
