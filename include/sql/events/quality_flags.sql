-- Grain: one row per date on which an event matches one of `predicates`, with a flag for each of them.
select date{% for predicate in predicates %}, max({{ predicate }}) as flag_{{ loop.index }}{% endfor %}

from {{ events }}
where {{ predicates | join(" or ") }}
group by date
order by date
