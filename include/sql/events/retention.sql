-- Grain: one row per breakdown value, cohort and period. The cohort's own period has its size, and a later period the
-- users who returned in it or, with `on_or_after`, whose last return is in it. One row without a cohort has the number of
-- first events that have no user, because counting them here avoids another scan.
{% set user_group = "if(%s is null, null, %s)" % (user, macros.compact_key(user)) %}
with cohorts as {{ macros.materialized() }} (
    select {{ user_group }} as user_group, min({{ period }}) as cohort, count(*) as event_count,
        {{ macros.first_by(breakdown, ["date"] + event_order + [breakdown]) if breakdown else "''" }} as breakdown
    from {{ events }}
    where {{ is_first }}
    group by 1
),
returns as (
    select user_group, breakdown, cohort, {{ "max(period_start)" if on_or_after else "period_start" }} as period_start
    from (select {{ user_group }} as user_group, {{ period }} as period_start from {{ events }} where {{ is_return }})
    join cohorts using (user_group)
    where period_start > cohort
    group by 1, 2, 3{{ ", 4" if not on_or_after }}
)
select breakdown, cohort, cohort as period_start, count(*) as users from cohorts where user_group is not null group by 1, 2
union all
select breakdown, cohort, period_start, count(*) from returns group by 1, 2, 3
union all
select null, null, null, event_count from cohorts where user_group is null
