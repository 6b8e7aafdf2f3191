"""The server's figures, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "cnnfam_requests", "Requests for answers.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "cnnfam_request_seconds", "Time to answer.", ["route"], registry=registry
        )
        self.batches = Histogram(
            "cnnfam_batch_images", "Images in a batch.", buckets=(1, 2, 4, 8, 16), registry=registry
        )
        self.in_hand = Gauge(
            "cnnfam_requests_in_hand", "Requests being read, waiting or running.", registry=registry
        )
        self.version = Gauge("cnnfam_model_version", "The version in use.", registry=registry)
