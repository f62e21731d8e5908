-- Pending changes and exported rows are read from one snapshot. The lock blocks changes to the columns.
set transaction isolation level repeatable read, read only;
set local time zone 'UTC';
set local client_encoding = 'UTF8';
set local extra_float_digits = 1;
lock table {tables} in access share mode;
