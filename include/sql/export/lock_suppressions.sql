-- Conflicts with the lock that any reader of the list holds until its transaction ends.
lock table export_suppressions in access exclusive mode
