-- One row per saved analysis, ordered funnels first.
select analysis, kind, source, split_by, first_day, last_day, provisional, missing_fields, notes, definition, loaded_at
from analyses
order by array_position(array['funnel', 'segment', 'retention', 'flows', 'top', 'attribution'], kind), analysis;
