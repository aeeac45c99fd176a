"""gRPC's standard health service, and calls that no service takes."""

import grpc
import pytest

CHECK = "/grpc.health.v1.Health/Check"
SERVING = b"\x08\x01"


def test_check(server):
    assert server.ask(CHECK) == SERVING
    assert server.ask(CHECK, b"\x0a\x15grpc.health.v1.Health") == SERVING


def test_watch(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        answers = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=20)
        assert next(answers) == SERVING
        answers.cancel()


@pytest.mark.parametrize(
    ("path", "message", "code"),
    [
        (CHECK, b"\x0a\x04none", grpc.StatusCode.NOT_FOUND),
        (CHECK, b"\x0a\x7f", grpc.StatusCode.INVALID_ARGUMENT),
        ("/no.Such/Method", b"", grpc.StatusCode.UNIMPLEMENTED),
    ],
)
def test_refusals(server, path, message, code):
    with pytest.raises(grpc.RpcError) as caught:
        server.ask(path, message)
    assert caught.value.code() == code
