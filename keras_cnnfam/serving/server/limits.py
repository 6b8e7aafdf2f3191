"""What one request, and all of them together, may ask of the server."""

MOST_BODY_BYTES = 32_000_000
MOST_PIXELS = 64_000_000  # of one image
LONGEST_SIDE = 65_535  # as in a JPEG
MOST_INSTANCES = 64  # in one request
MOST_REQUESTS = 64  # that are being read, waiting or running
SECONDS_FOR_A_BODY = 60


class Refusal(Exception):
    """A request that gets this HTTP status and message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
