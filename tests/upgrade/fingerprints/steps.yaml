# Under `expected` is what commit 17f370c stored for each case. See ../test_fingerprints.py.

all_visitors:
  step:
    ga_filter: ''
  expected:
    load_ledger: [[funnel_step, '1', fb68ffbaeb79b670]]
    funnel_step_visitors: [[totalUsers, fb68ffbaeb79b670]]
    funnel_step_period_visitors: [[totalUsers, fb68ffbaeb79b670]]

equals:
  step:
    ga_filter: eventName==purchase
  expected:
    load_ledger: [[funnel_step, '1', cfbe1f07a615ac0d]]
    funnel_step_visitors: [[totalUsers, cfbe1f07a615ac0d]]
    funnel_step_period_visitors: [[totalUsers, cfbe1f07a615ac0d]]

not_equals:
  step:
    ga_filter: eventName!=purchase
  expected:
    load_ledger: [[funnel_step, '1', 65a469cd0abaa3d8]]
    funnel_step_visitors: [[totalUsers, 65a469cd0abaa3d8]]
    funnel_step_period_visitors: [[totalUsers, 65a469cd0abaa3d8]]

and_or:
  step:
    ga_filter: eventName==purchase;country==France,country==Spain
  expected:
    load_ledger: [[funnel_step, '1', f4ed6394d3bf087d]]
    funnel_step_visitors: [[totalUsers, f4ed6394d3bf087d]]
    funnel_step_period_visitors: [[totalUsers, f4ed6394d3bf087d]]

contains:
  step:
    ga_filter: pagePath=@Basket;pageTitle!@Error
  expected:
    load_ledger: [[funnel_step, '1', fe83184e05f7d80c]]
    funnel_step_visitors: [[totalUsers, fe83184e05f7d80c]]
    funnel_step_period_visitors: [[totalUsers, fe83184e05f7d80c]]

regex:
  step:
    ga_filter: pagePath=~^/Products/\d{1\,3}$;hostName!~staging
  expected:
    load_ledger: [[funnel_step, '1', 3241a12cc0c8e913]]
    funnel_step_visitors: [[totalUsers, 3241a12cc0c8e913]]
    funnel_step_period_visitors: [[totalUsers, 3241a12cc0c8e913]]

numeric:
  step:
    ga_filter: hour>8;hour<=20;hour>=2;hour<22;hour<>1_16
  expected:
    load_ledger: [[funnel_step, '1', 3e51ca03ab8f1b6b]]
    funnel_step_visitors: [[totalUsers, 3e51ca03ab8f1b6b]]
    funnel_step_period_visitors: [[totalUsers, 3e51ca03ab8f1b6b]]

escaped_and_unicode:
  step:
    ga_filter: pageTitle==Größe\, Maß\; 日本
  expected:
    load_ledger: [[funnel_step, '1', 3ee5518892a45032]]
    funnel_step_visitors: [[totalUsers, 3ee5518892a45032]]
    funnel_step_period_visitors: [[totalUsers, 3ee5518892a45032]]

percent_encoded:
  step:
    ga_filter: city%3D%3DNew%20York
  expected:
    load_ledger: [[funnel_step, '1', 7a15e0251d41be34]]
    funnel_step_visitors: [[totalUsers, 7a15e0251d41be34]]
    funnel_step_period_visitors: [[totalUsers, 7a15e0251d41be34]]

legacy_event:
  step:
    ga_filter: ga:eventAction==Start Registration;ga:eventCategory==Account;ga:eventLabel!=test
  expected:
    load_ledger: [[funnel_step, '1', 1cbab0c505905111]]
    funnel_step_visitors: [[totalUsers, 1cbab0c505905111]]
    funnel_step_period_visitors: [[totalUsers, 1cbab0c505905111]]

legacy_page_and_source:
  step:
    ga_filter: ga:pagePath=~^/pricing;ga:source==google;ga:medium==cpc
  expected:
    load_ledger: [[funnel_step, '1', 1b866a6adc767ec4]]
    funnel_step_visitors: [[totalUsers, 1b866a6adc767ec4]]
    funnel_step_period_visitors: [[totalUsers, 1b866a6adc767ec4]]

legacy_values:
  step:
    ga_filter: ga:userType==New Visitor;ga:channelGrouping==Social;ga:campaign==(not set)
  expected:
    load_ledger: [[funnel_step, '1', 7c1716c262ac604e]]
    funnel_step_visitors: [[totalUsers, 7c1716c262ac604e]]
    funnel_step_period_visitors: [[totalUsers, 7c1716c262ac604e]]

field_map:
  step:
    ga_filter: ga:dimension2==Ada
  settings:
    field_map: {'ga:dimension2': 'customEvent:author'}
  expected:
    load_ledger: [[funnel_step, '1', 02683f64e76107a3]]
    funnel_step_visitors: [[totalUsers, 02683f64e76107a3]]
    funnel_step_period_visitors: [[totalUsers, 02683f64e76107a3]]

json_tree:
  step:
    ga_filter: '{"and": ["eventName==page_view", {"or": [{"field": "pagePath", "begins_with": "/Pricing"}, {"field": "country", "in_list": ["Sweden", "Norway"]}]}, {"not": "deviceCategory==tablet"}]}'
  expected:
    load_ledger: [[funnel_step, '1', b96e167344c38d61]]
    funnel_step_visitors: [[totalUsers, b96e167344c38d61]]
    funnel_step_period_visitors: [[totalUsers, b96e167344c38d61]]

yaml_tree:
  step:
    ga_filter: 'or: [{field: pagePath, ends_with: .PDF, case_sensitive: true}, {field: pagePath, full_regex: /a.*}, {field: pageTitle, equals: Home, case_sensitive: false}, {field: pageTitle, empty: true}, {field: hour, between: [1, 5]}]'
  expected:
    load_ledger: [[funnel_step, '1', 8b7bf8ea5dec439d]]
    funnel_step_visitors: [[totalUsers, 8b7bf8ea5dec439d]]
    funnel_step_period_visitors: [[totalUsers, 8b7bf8ea5dec439d]]

active_users:
  step:
    ga_filter: eventName==purchase
  settings:
    user_metric: activeUsers
  expected:
    load_ledger: [[funnel_step, '1', 631aa9925a2a0492]]
    funnel_step_visitors: [[activeUsers, 631aa9925a2a0492]]
    funnel_step_period_visitors: [[activeUsers, 631aa9925a2a0492]]

sunday_weeks:
  step:
    ga_filter: eventName==purchase
  settings:
    week_start: sunday
  expected:
    load_ledger: [[funnel_step, '1', e42b9cd3e5e2642e]]
    funnel_step_visitors: [[totalUsers, e42b9cd3e5e2642e]]
    funnel_step_period_visitors: [[totalUsers, e42b9cd3e5e2642e]]

other_property:
  step:
    ga_filter: eventName==purchase
    property_id: 456
  expected:
    load_ledger: [[funnel_step, '1', 0d06f2ba35a59a87]]
    funnel_step_visitors: [[totalUsers, 0d06f2ba35a59a87]]
    funnel_step_period_visitors: [[totalUsers, 0d06f2ba35a59a87]]

campaign_split:
  step:
    ga_filter: eventName==purchase
  settings:
    funnels: {by_campaign: [main]}
  expected:
    load_ledger: [[funnel_split, 1 by campaign, cfbe1f07a615ac0d], [funnel_step, '1', cfbe1f07a615ac0d]]
    funnel_step_visitors: [[totalUsers, cfbe1f07a615ac0d]]
    funnel_step_period_visitors: [[totalUsers, cfbe1f07a615ac0d]]
    funnel_step_campaign_days: [[totalUsers, cfbe1f07a615ac0d]]

campaign_split_of_all_visitors:
  step:
    ga_filter: ''
  settings:
    funnels: {by_campaign: [main]}
  expected:
    load_ledger: [[funnel_split, 1 by campaign, fb68ffbaeb79b670], [funnel_step, '1', fb68ffbaeb79b670]]
    funnel_step_visitors: [[totalUsers, fb68ffbaeb79b670]]
    funnel_step_period_visitors: [[totalUsers, fb68ffbaeb79b670]]
    funnel_step_campaign_days: [[totalUsers, fb68ffbaeb79b670]]

table_date:
  step:
    source_table: public.fingerprint_payments
    date_column: paid_on
    user_column: customer_id
  settings:
    funnels: {tables: [public.fingerprint_payments]}
  expected:
    load_ledger: [[funnel_step, '1', 72cccbd869de578b]]
    funnel_step_visitors: [[tableUsers, 72cccbd869de578b]]
    funnel_step_period_visitors: [[tableUsers, 72cccbd869de578b]]

table_timestamp:
  step:
    source_table: public.fingerprint_payments
    date_column: paid_local
    user_column: customer_id
  settings:
    funnels: {tables: [public.fingerprint_payments]}
  expected:
    load_ledger: [[funnel_step, '1', 6ca127693fbb14c0]]
    funnel_step_visitors: [[tableUsers, 6ca127693fbb14c0]]
    funnel_step_period_visitors: [[tableUsers, 6ca127693fbb14c0]]

table_timestamptz:
  step:
    source_table: public.fingerprint_payments
    date_column: paid_at
    user_column: customer_id
  settings:
    funnels: {tables: [public.fingerprint_payments]}
    schedule: {time_zone: Europe/Berlin}
  expected:
    load_ledger: [[funnel_step, '1', 3479ca30487cfbe2]]
    funnel_step_visitors: [[tableUsers, 3479ca30487cfbe2]]
    funnel_step_period_visitors: [[tableUsers, 3479ca30487cfbe2]]

table_sunday_weeks:
  step:
    source_table: public.fingerprint_payments
    date_column: paid_on
    user_column: customer_id
  settings:
    funnels: {tables: [public.fingerprint_payments]}
    week_start: sunday
  expected:
    load_ledger: [[funnel_step, '1', c1c8bbac44176f64]]
    funnel_step_visitors: [[tableUsers, c1c8bbac44176f64]]
    funnel_step_period_visitors: [[tableUsers, c1c8bbac44176f64]]
