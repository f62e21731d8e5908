-- What the web UI needs to describe stored results, exhausted quotas and repeated submissions.

alter table analyses add column definition text;
comment on column analyses.definition is 'The entry of the settings that the rows were computed from, as JSON.';

alter table ga4_properties add column quota_error text, add column quota_error_until timestamptz;
comment on column ga4_properties.quota_error is 'Why GA4 rejected the latest request. Null after a successful one.';

create table step_form_saves (
    form_id uuid primary key,
    funnel_step_id bigint not null references funnel_steps on delete cascade,
    submitted_fields text not null,
    stored_fields text not null,
    completed_action text not null,
    saved_at timestamptz not null default now()
);
comment on table step_form_saves is 'One row per step form of the web UI: its latest save in the last 7 days.';
