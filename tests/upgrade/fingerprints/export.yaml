# Under `expected` is what commit 17f370c stored for each case. See ../test_fingerprints.py.

daily:
  files: [events_20260310.jsonl]
  expected:
    export_days: {events_20260310: 6aabd8f9e786ab3d}
    export_follow_ups: {}

intraday:
  files: [events_intraday_20260310.jsonl]
  expected:
    export_days: {events_intraday_20260310: 42b6ddf8dedc6127}
    export_follow_ups: {}

fresh:
  files: [events_fresh_20260310.jsonl]
  expected:
    export_days: {events_fresh_20260310: e37173d54d9e91ce}
    export_follow_ups: {}

parts:
  files: [events_20260310-000000000000.json, events_20260310-000000000001.json]
  expected:
    export_days: {events_20260310: 95b4287a7318d019}
    export_follow_ups: {}

user_queries:
  files: [events_20260310.jsonl]
  queries: [{table: overwritten, file: query.sql}, {table: appended, file: query.sql, mode: append}]
  expected:
    export_days: {events_20260310: 6aabd8f9e786ab3d}
    export_follow_ups: {overwritten: 15e987fe8ef2b770, appended: 15e987fe8ef2b770}
