-- A manifest names exact keys, whereas a path is a prefix. An invalid value fails the statement and is never altered.
copy {staging_table} ({columns}) from {manifest_url}
iam_role {iam_role} {region_clause}
manifest csv gzip null as {null_marker} timeformat 'auto' compupdate off statupdate off;
