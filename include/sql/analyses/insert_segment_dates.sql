insert into analysis_segment_dates (analysis, date, version, row_count, events_without_user, flags)
select %(analysis)s, date, version, row_count, events_without_user, flags
from jsonb_populate_recordset(null::analysis_segment_dates, %(states)s::jsonb)
