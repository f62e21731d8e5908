-- Grain: one row per date of a daily segment whose rows are all still stored.
select date, version, row_count, events_without_user, flags
from analysis_segment_dates
join (
    select date, count(*) as stored_row_count from analysis_segments where analysis = %(analysis)s group by date
    union all
    select date, 0 from analysis_segment_dates where analysis = %(analysis)s and row_count = 0
) as stored using (date)
where analysis = %(analysis)s and row_count = stored_row_count
