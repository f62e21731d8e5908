-- The rows of an analysis that was removed from the settings would never be updated again.
delete from analyses where analysis <> all(%(names)s)
