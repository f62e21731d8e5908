-- One row per stored finding of the funnel's active steps in the range, most significant first.
select date, funnel, funnel_step_id, name, kind, dimension, value, expected, actual, score, others_normal,
    provisional, since
from funnel_anomalies
join funnel_steps using (funnel_step_id)
where funnel = %(funnel)s and active and date between %(first_date)s and %(last_date)s
order by score desc, date, funnel_step_id, value;
