-- An accent can be one code point or two, which look the same. Names are stored in Unicode NFC, so that they match.
create function normalize_step_names() returns trigger
language plpgsql as $$
begin
    if current_setting('server_encoding') = 'UTF8' then
        new.name := normalize(new.name, nfc);
        new.funnel := normalize(new.funnel, nfc);
    end if;
    return new;
end $$;
create trigger normalize_step_names before insert or update of name, funnel on funnel_steps
for each row execute function normalize_step_names();

-- Only names with multi-byte characters can change.
update funnel_steps set name = name where octet_length(name || funnel) > length(name || funnel);
