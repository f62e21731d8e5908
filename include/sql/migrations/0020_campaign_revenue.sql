-- GA4's purchase revenue by Google Ads campaign, and the return on ad spend.

alter table funnel_step_campaign_days add column property_id bigint;
comment on column funnel_step_campaign_days.property_id is 'The step''s property. Null on days that 0.1.0 loaded.';

create table funnel_campaign_revenue_days (
    date date not null,
    property_id bigint not null,
    complete boolean not null,
    currency text,
    provisional boolean not null,
    doubts text[] not null,
    loaded_at timestamptz not null default now(),
    primary key (property_id, date)
);
comment on table funnel_campaign_revenue_days is 'One row per property and day whose revenue by campaign is loaded.';
comment on column funnel_campaign_revenue_days.complete is 'Whether a campaign without a row had 0.';

create table funnel_campaign_revenue (
    date date not null,
    property_id bigint not null,
    customer_id text not null,
    campaign_id bigint not null,
    revenue numeric not null,
    loaded_at timestamptz not null default now(),
    primary key (property_id, date, customer_id, campaign_id),
    foreign key (property_id, date) references funnel_campaign_revenue_days on delete cascade
);
comment on table funnel_campaign_revenue is 'One row per property, day and campaign with purchase revenue.';
comment on column funnel_campaign_revenue.revenue is 'In the currency of its row in funnel_campaign_revenue_days.';

create or replace view funnel_campaign_daily as
with split_steps as (
    select steps.funnel, steps.step, steps.funnel_step_id, steps.name, splits.property_id,
        row_number() over (order by steps.funnel, steps.step) as step_index,
        row_number() over (partition by splits.property_id order by steps.funnel, steps.step) as property_step_index
    from funnel_step_order as steps
    join (
        select funnel_step_id, max(property_id) as property_id
        from funnel_step_campaign_days
        where not superseded
        group by funnel_step_id
    ) as splits on splits.funnel_step_id = steps.funnel_step_id
),
campaign_days as (
    select date, customer_id, campaign_id from ads_campaign_daily
    union
    select visits.date, visits.customer_id, visits.campaign_id
    from funnel_step_campaign_visitors as visits
    join funnel_step_campaign_days as split on split.funnel_step_id = visits.funnel_step_id and split.date = visits.date
    join funnel_steps on funnel_steps.funnel_step_id = visits.funnel_step_id
    where funnel_steps.active and not split.superseded
    union
    select date, customer_id, campaign_id
    from funnel_campaign_revenue
    where property_id in (select property_id from split_steps)
),
last_spend as (
    select customer_id, campaign_id, max(date) as date from ads_campaign_daily group by customer_id, campaign_id
)
select
    days.date,
    days.customer_id,
    days.campaign_id,
    latest.campaign_name,
    steps.funnel,
    steps.step,
    steps.funnel_step_id,
    steps.name,
    -- On one row of a campaign's day, so that a sum over the view counts them once.
    case when coalesce(steps.step_index, 1) = 1 then spend.impressions end as impressions,
    case when coalesce(steps.step_index, 1) = 1 then spend.clicks end as clicks,
    case when coalesce(steps.step_index, 1) = 1 then spend.cost end as cost,
    coalesce(spend.currency, latest.currency) as currency,
    coalesce(visits.visitors, case when split.complete then 0 end) as visitors,
    round(spend.cost / visits.visitors, 6) as cost_per_visitor,
    spend.cost as campaign_cost,
    split.metric,
    split.provisional,
    split.doubts,
    case
        when steps.property_step_index = 1 then coalesce(sales.revenue, case when sales_days.complete then 0 end)
    end as revenue,
    coalesce(sales.revenue, case when sales_days.complete then 0 end) as campaign_revenue,
    sales_days.currency as revenue_currency,
    case
        when sales_days.currency = spend.currency
        then round(coalesce(sales.revenue, case when sales_days.complete then 0 end) / nullif(spend.cost, 0), 6)
    end as return_on_ad_spend,
    sales_days.provisional as revenue_provisional,
    sales_days.doubts as revenue_doubts
from campaign_days as days
left join split_steps as steps on 1 = 1
left join ads_campaign_daily as spend
    on spend.customer_id = days.customer_id and spend.campaign_id = days.campaign_id and spend.date = days.date
left join last_spend on last_spend.customer_id = days.customer_id and last_spend.campaign_id = days.campaign_id
left join ads_campaign_daily as latest
    on latest.customer_id = days.customer_id and latest.campaign_id = days.campaign_id and latest.date = last_spend.date
left join funnel_step_campaign_days as split
    on split.funnel_step_id = steps.funnel_step_id and split.date = days.date and not split.superseded
left join funnel_step_campaign_visitors as visits
    on visits.funnel_step_id = split.funnel_step_id and visits.date = split.date
    and visits.customer_id = days.customer_id and visits.campaign_id = days.campaign_id
left join funnel_campaign_revenue_days as sales_days
    on sales_days.property_id = steps.property_id and sales_days.date = days.date
left join funnel_campaign_revenue as sales
    on sales.property_id = steps.property_id and sales.date = days.date
    and sales.customer_id = days.customer_id and sales.campaign_id = days.campaign_id;

comment on column funnel_campaign_daily.revenue is 'On one row of each campaign, day and property, so that it adds up.';
comment on column funnel_campaign_daily.campaign_revenue is 'The revenue again, on every step. Add it within one step.';
comment on column funnel_campaign_daily.return_on_ad_spend is 'Revenue over cost. Null if their currencies differ.';
