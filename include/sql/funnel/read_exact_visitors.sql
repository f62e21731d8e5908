-- One row per day of the range on which the step's count was loaded without a data-quality flag.
select date, step.visitors, step.provisional, coalesce(site.visitors, 0) as site_visitors
from funnel_step_visitors as step
left join (select date, visitors from ga4_property_days where property_id = %(property_id)s) as site using (date)
where funnel_step_id = %(funnel_step_id)s and date between %(first_date)s and %(last_date)s
    and not superseded and not imported and doubts = '{}';
