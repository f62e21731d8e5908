-- One row per table that was created for an entry of the settings.
select table_name, layout from {layouts};
