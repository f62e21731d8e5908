-- Deletes the step's findings on dates whose counts have another definition. A run diagnoses only its last dates.
delete from funnel_anomalies as findings
using funnel_step_visitors as counts
where findings.funnel_step_id = %(funnel_step_id)s
    and counts.funnel_step_id = findings.funnel_step_id and counts.date = findings.date
    and counts.definition <> all(%(definitions)s);
