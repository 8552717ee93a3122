"""Prometheus metrics. No label holds anything that a caller chose."""

from prometheus_client import Counter, Gauge, Histogram

SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

requests = Counter("handid_requests", "Requests, by route and by status, error code or verdict", ["route", "outcome"])
request_seconds = Histogram("handid_request_seconds", "Time to answer", ["route"], buckets=SECONDS)
stage_seconds = Histogram("handid_stage_seconds", "Time in each stage of the pipeline", ["stage"], buckets=SECONDS)
in_flight = Gauge("handid_uploads_in_flight", "Requests with files that are being read, queued or worked on")
