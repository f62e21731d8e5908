-- One row per model and value, the values with the most conversions first.
select model, value, conversions, revenue
from analysis_attribution
where analysis = %(analysis)s
order by sum(conversions) over (partition by value) desc, value, model;
