# Under `expected` is what commit 17f370c stored for each case. See ../test_fingerprints.py.

funnel:
  analysis:
    name: Saved
    kind: funnel
    steps: [page_view, purchase]
    window: 1d
    by: deviceCategory
    keep_users: true
  expected:
    kind: funnel
    source: export
    version: 3bcdb0fe50aa6b5e  # not 6ac7a2fdcab291b4, because `by` now takes the first entry's value

funnel_of_stored_steps:
  analysis:
    name: Saved
    kind: funnel
    funnel: Shop
  expected:
    kind: funnel
    source: export
    version: de99429174bd3bf4

funnel_from_ga4:
  analysis:
    name: Saved
    kind: funnel
    source: ga4
    steps: [page_view, purchase]
    step_window: 1h
  expected:
    kind: funnel
    source: ga4
    version: a7a702a5cd44e84e

segment:
  analysis:
    name: Saved
    kind: segment
    events: [purchase]
    by: sessionMedium
    per: week
  expected:
    kind: segment
    source: export
    version: 69f457ae8455d62d

top:
  analysis:
    name: Saved
    kind: top
    by: eventName
    count: users
    limit: 5
    from: '2026-03-10'
    to: '2026-03-10'
  expected:
    kind: top
    source: export
    version: 595a703dcf116ae5

top_of_people:
  analysis:
    name: Saved
    kind: top
    people: people.csv
    by: plan
  expected:
    kind: top
    source: people
    version: f75024cd10977687

flows:
  analysis:
    name: Saved
    kind: flows
    first: page_view
    depth: 3
  expected:
    kind: flows
    source: export
    version: 0599498709118775
