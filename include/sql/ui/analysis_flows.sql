-- One row per path and each of its prefixes, the most frequent first.
select path, steps, users
from analysis_flows
where analysis = %(analysis)s
order by users desc, cardinality(steps), path;
