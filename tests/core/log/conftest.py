from tests.support.log import log_server, own  # noqa: F401
