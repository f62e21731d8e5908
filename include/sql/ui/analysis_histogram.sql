-- One row per range of time to convert, for all users.
select from_seconds, to_seconds, users
from analysis_funnel_histograms
where analysis = %(analysis)s and breakdown is null
order by from_seconds;
