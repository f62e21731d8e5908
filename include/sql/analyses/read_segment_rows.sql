-- Grain: one row per date and value.
select date, value, events, users, sessions, engaged_sessions, sum, transactions
from analysis_segments
where analysis = %(analysis)s and date = any(%(dates)s::date[])
