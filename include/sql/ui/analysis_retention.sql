-- One row per cohort and period: for all users, and per value of the breakdown.
select breakdown, cohort, period, users, rate, unfinished
from analysis_retention
where analysis = %(analysis)s
order by breakdown nulls first, cohort, period;
