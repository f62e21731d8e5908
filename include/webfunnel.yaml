# yaml-language-server: $schema=./webfunnel.schema.json

## webfunnel's settings. Only property_id is required. To use a line below, remove its "# ".
## A value can use environment variables, as ${NAME} or ${NAME:-default}.
## `webfunnel check` tests this file. The manual, in webfunnel's docs/ directory, describes every key.
## This file is the default pipeline. Each webfunnel.NAME.yaml beside it is another pipeline, with its own
## DAGs (web_funnel__NAME), schema (webfunnel_NAME) and recipients. Select it with `webfunnel --pipeline NAME`.

## The number in GA under Admin > Property details, not the G-... measurement id.
property_id: 123456789

# notify:
#   to: [data@example.com]              # or separate on_success and on_failure lists
#   sender: airflow@example.com         # default: the SMTP connection's From email
#   slack: slack_data                   # a Slack Incoming Webhook connection: docs/notifications.md
#   notifiers: [my_company.notifiers.TeamsNotifier]    # any Airflow BaseNotifier

## ---- The funnel (the web_funnel DAG). Its steps are rows of funnel_steps: docs/steps.md

# history_start: 2025-01-01             # default: a year before the first load
# user_metric: totalUsers               # or activeUsers, which GA's web interface calls Users
# week_start: monday
# lookback_days: 0                      # refetch at least this many days in every run
# field_map:                            # Universal Analytics names without a standard GA4 equivalent
#   ga:dimension1: customEvent:plan
# funnels:
#   steps_file: steps.yaml              # steps in git, which each run applies
#   tables: [app.installs]              # warehouse tables that a step may count
#   by_campaign: [main]                 # funnels to split by Google Ads campaign: docs/campaigns.md
#   breakdowns: [deviceCategory, browser, country, sessionDefaultChannelGroup]    # [] for none: docs/breakdowns.md
#   breakdown_weeks: 13                 # the history of breakdowns to load

## ---- Any GA4 report as a table (the ga4_reports DAG): docs/reports.md

# reports:
#   - traffic_by_source                 # a preset: see `webfunnel report --list`
#   - retention_weekly                  # cohorts, for the Retention view
#   - name: pages                       # becomes the table report_pages
#     dimensions: [date, pagePath]
#     metrics: [screenPageViews]
#     filter: hostName==shop.example.com

## ---- GA4's BigQuery export (the ga4_export DAG), with the extra `analyses`: docs/export.md

# export:
#   source: my-project.analytics_123456789    # or a directory of files, such as ./export
#   store: my-project.webfunnel               # or a directory
#   subscription: projects/my-project/subscriptions/ga4-export    # default: none, only the schedule
#   every_minutes: 15
#   intraday_every_minutes: 60
#   late_after_hours: 24                # 0 for no email about a late date
#   revision_days: 3
#   retention_days: 400                 # default: keep every date
#   max_gigabytes_billed: 100           # for any one query
#   queries:                            # your own SQL, relative to this file's directory
#     - {table: daily_revenue, file: sql/daily_revenue.sql, mode: overwrite, warehouse: true}

## ---- Saved analyses of the export's events (the funnel_analyses DAG): docs/analyses.md

# analyses:
#   - {name: Checkout, kind: funnel, steps: [view_item, add_to_cart, purchase], window: 1d}
#   - {name: Carts, kind: segment, events: [add_to_cart], by: deviceCategory}
#   - {name: Pages, kind: top, by: pagePath, events: [page_view]}
#   - {name: After a product, kind: flows, first: view_item, depth: 4}

## ---- Google Ads (the google_ads DAG), with the extra `ads`: docs/ads.md

# ads:
#   customer_ids: [123-456-7890]        # alone, this loads ads_campaign_daily
#   login_customer_id: 111-222-3333     # the manager account that grants access, if any
#   connection: google_ads_default
#   more_accounts:                      # accounts that use other connections
#     - {connection: ads_agency, customer_ids: [987-654-3210]}
#   lookback_days: 30
#   history_start: 2025-01-01           # default: the one above
#   api_version: v26                    # default: the newest in the installed client
#   timeout_seconds: 900
#   endpoint: googleads.googleapis.com
#   queries:
#     - keyword_daily                   # a preset: see `webfunnel ads query --list`
#     - name: hours                     # becomes the table ads_hours
#       query: SELECT segments.date, segments.hour, metrics.clicks FROM campaign

## ---- Copies of the tables in other warehouses, with the extra `publish`: docs/publish.md

# publish:
#   - {destination: bigquery, connection: google_cloud_default, dataset: webfunnel}
#   - {destination: duckdb, path: ./analytics.duckdb}

## ---- A copy of the tables in Redshift, with the extra `redshift`: docs/redshift.md

# redshift:
#   bucket: my-staging-bucket
#   prefix: webfunnel
#   iam_role: default                   # or the ARN of a role that the cluster has
#   region: eu-west-1                   # the bucket's; default: the cluster's
#   schema: webfunnel

## ---- Operation. Apart from the endpoint, these are the defaults: docs/settings.md

# schema: webfunnel                     # in the warehouse; webfunnel_NAME in webfunnel.NAME.yaml
# schedule:
#   hour: 6                             # after the property's midnight; or instead, cron: "30 5 * * 1-5"
#   time_zone: UTC
# connections:                          # ids of Airflow connections
#   warehouse: warehouse
#   google: google_cloud_default
#   smtp: smtp_default
#   ads: google_ads_default
#   aws: aws_default
#   redshift: redshift_default
# tasks:
#   retries: 2
#   retry_delay_seconds: 60
#   timeout_minutes: 30
#   run_timeout_minutes: 1560           # long enough to wait for GA's daily quota
# ga4:
#   quota_reserve: 0.25                 # the fraction of the quota that backfills leave to the daily run
#   endpoint: analyticsdata.googleapis.com:443    # or a private endpoint
