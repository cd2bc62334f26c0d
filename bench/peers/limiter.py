"""One rate-limit decision per invocation, by zae-limiter without its refill Lambda function."""

import os

from zae_limiter import Limit, RateLimitExceeded, SyncRateLimiter, SyncRepository

# `open` would deploy a CloudFormation stack; the table is all that a decision needs.
repository = SyncRepository("zae", os.environ["AWS_REGION"], os.environ["AWS_ENDPOINT_URL"])
repository.create_table()
limiter = SyncRateLimiter(repository=repository)
limits = [Limit.per_second("sends", int(os.environ["ALLOWED_PER_SECOND"]))]


def handler(event: dict[str, str], _context: object) -> bool:
    try:
        with limiter.acquire(event["bucket"], "chat", {"sends": 1}, limits=limits):
            return True
    except RateLimitExceeded:
        return False
