-- Replaces the funnels of the steps file.
with deleted as (
    delete from steps_file_funnels where funnel <> all(%(funnels)s::text[])
)
insert into steps_file_funnels select unnest(%(funnels)s::text[]) on conflict do nothing;
