# Trigger ga4_export when an export table is created, and give webfunnel no more access than it needs.
#   terraform apply -var project=my-project -var dataset=analytics_123456789 -var service_account=...

terraform {
  required_providers {
    google = { source = "hashicorp/google", version = ">= 7" } # some 6.x releases remove a dataset's authorized views
  }
}

variable "project" {
  description = "The project that GA exports to"
  type        = string
}

variable "dataset" {
  description = "The export's dataset, such as analytics_123456789"
  type        = string
}

variable "service_account" {
  description = "The address of the service account in Airflow's Google connection"
  type        = string
}

provider "google" {
  project = var.project
}

locals {
  webfunnel = "serviceAccount:${var.service_account}"
}

data "google_bigquery_dataset" "export" {
  dataset_id = var.dataset
}

resource "google_bigquery_dataset" "store" {
  dataset_id = "webfunnel"
  location   = data.google_bigquery_dataset.export.location
}

resource "google_pubsub_topic" "landed" {
  name = "ga4-export"
}

resource "google_pubsub_subscription" "landed" {
  name                       = "ga4-export"
  topic                      = google_pubsub_topic.landed.id
  message_retention_duration = "3600s" # scheduled runs find older tables

  expiration_policy {
    ttl = "" # a paused DAG must not lose its subscription
  }
}

# BigQuery logs each load in two formats. Either is enough, and a duplicate is harmless.
resource "google_logging_project_sink" "landed" {
  name                   = "ga4-export"
  destination            = "pubsub.googleapis.com/${google_pubsub_topic.landed.id}"
  unique_writer_identity = true
  filter                 = <<-FILTER
    protoPayload.authenticationInfo.principalEmail="firebase-measurement@system.gserviceaccount.com"
    AND (
      (
        resource.type="bigquery_resource"
        AND protoPayload.methodName="jobservice.jobcompleted"
        AND protoPayload.serviceData.jobCompletedEvent.job.jobConfiguration.load.destinationTable.datasetId="${var.dataset}"
      ) OR (
        resource.type="bigquery_dataset"
        AND protoPayload.methodName="google.cloud.bigquery.v2.JobService.InsertJob"
        AND protoPayload.resourceName:"/datasets/${var.dataset}/tables/events_"
        AND NOT protoPayload.resourceName:"events_intraday_"
      )
    )
  FILTER
}

resource "google_pubsub_topic_iam_member" "sink_publishes" {
  topic  = google_pubsub_topic.landed.id
  role   = "roles/pubsub.publisher"
  member = google_logging_project_sink.landed.writer_identity
}

resource "google_pubsub_subscription_iam_member" "webfunnel_pulls" {
  subscription = google_pubsub_subscription.landed.id
  role         = "roles/pubsub.subscriber"
  member       = local.webfunnel
}

resource "google_bigquery_dataset_iam_member" "webfunnel_reads_the_export" {
  dataset_id = var.dataset
  role       = "roles/bigquery.dataViewer"
  member     = local.webfunnel
}

resource "google_bigquery_dataset_iam_member" "webfunnel_writes_the_store" {
  dataset_id = google_bigquery_dataset.store.dataset_id
  role       = "roles/bigquery.dataEditor"
  member     = local.webfunnel
}

resource "google_project_iam_member" "webfunnel_runs_queries" {
  project = var.project
  role    = "roles/bigquery.jobUser"
  member  = local.webfunnel
}

output "settings" {
  value = yamlencode({
    export = {
      source       = "${var.project}.${var.dataset}"
      store        = "${var.project}.${google_bigquery_dataset.store.dataset_id}"
      subscription = google_pubsub_subscription.landed.id
    }
  })
}
