-- The number of stored rows that describe each date, as of its last write. A date with fewer rows is pending again.
-- It is null until the next run counts the rows.
alter table load_ledger add column row_count bigint;

-- A step's date is in a day, a week and a month row, and a split's date has at least its day row.
-- With these counts, the next run loads the rows that are already missing.
update load_ledger
set row_count = case kind when 'funnel_step' then 3 else 1 end
where kind in ('funnel_step', 'funnel_split') and outcome <> 'unavailable';

-- A week or month that is still provisional, although its last date is final, was blocked by a date that the source
-- had lost. Making that last date pending loads the period again.
delete from load_ledger as state
using funnel_step_period_visitors as periods
where state.kind = 'funnel_step'
    and state.item = periods.funnel_step_id::text
    and state.date = (periods.period_start + ('1 ' || periods.period)::interval)::date - 1
    and state.outcome in ('loaded', 'quiet')
    and 'provisional' <> all(state.doubts)
    and periods.provisional and not periods.superseded and not periods.imported;
