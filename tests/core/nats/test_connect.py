from hypothesis import example, given
from hypothesis import strategies as st
from nats.aio.client import Client

from sembus_core.nats.connect import _Client

PARTS = st.sampled_from([b"a", b"B-1", b":", b": ", b" ", b"\t", b"\r\n", b"\n", b"\xff", b"\x1c", b"%20"])
PIECES = st.lists(PARTS, max_size=3).map(b"".join)


@given(
    st.sampled_from([b"", b"\r\n", b"08 Request Timeout\r\n", b"a:b\r\n"]),
    st.lists(st.tuples(PIECES, PIECES), max_size=3),
)
@example(b"09 Batch Completed\r\n", [(b"Nats-Msg-Id", b"1"), (b"Sembus-Id", b"a:b:"), (b"Sembus-Id", b"")])
def test_headers_are_read_as_the_stock_client_reads_them(status, headers):
    block = status + b"".join(b"%b: %b\r\n" % each for each in headers) + b"\r\n"
    assert _Client._parse_header_lines(block) == Client._parse_header_lines(block)
