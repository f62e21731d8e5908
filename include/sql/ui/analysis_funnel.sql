-- One row per step: in total, per entry date, and per value of the breakdown.
select
    entry_date, breakdown, step, name, optional, users, median_seconds, p90_seconds, window_open,
    conversion_low, conversion_high, sum
from analysis_funnels
where analysis = %(analysis)s
order by entry_date nulls first, breakdown nulls first, step;
