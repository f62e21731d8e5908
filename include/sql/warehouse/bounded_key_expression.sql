-- An index expression: a short text itself, or its digest, padded to a length that no short text has.
(case
    when octet_length({column}) < {max_bytes} then {column}
    -- Doubling the backslashes makes the cast return the text's own bytes. Unlike convert_to, it is immutable.
    else rpad(encode(sha256(replace({column}, chr(92), chr(92) || chr(92))::bytea), 'base64'), {max_bytes})
end) collate "C"
