-- One row per selected date of one split that is stored under the current definition, with its data-quality flags.
select date, case when provisional then array_append(doubts, 'provisional') else doubts end as flags
from {days} as stored
where {row_condition} and not superseded;
