"""The options of the service."""

import attrs
from attrs.validators import ge, gt, le

from ctrlkit import option

TOKEN_VARIABLE = "CTRLKIT_SERVICE_TOKEN"
MEGABYTE = 10**6


@attrs.frozen(kw_only=True)
class ServiceConfig:
    """Each field with help text is a flag of `ctrl-run serve`. The token is not, since other users can read flags."""

    host: str = option("127.0.0.1", "the address to listen on; any but loopback needs a token")
    port: int = option(8765, "the port to listen on; 0 picks a free one", ge(0), le(65535))
    allow_host: tuple[str, ...] = option((), "another name under which clients reach the service; may be repeated")
    max_upload_megabytes: float = option(200.0, "the maximum size of a file or a request body", gt(0))
    max_requests: int = option(32, "the maximum number of running and queued requests; more get status 429", gt(0))
    max_documents: int = option(100, "the maximum number of documents in one uploaded file", gt(0))
    token: str | None = attrs.field(default=None, repr=False)

    @property
    def max_upload_bytes(self) -> int:
        return round(self.max_upload_megabytes * MEGABYTE)
