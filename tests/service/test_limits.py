import json
import socket
from contextlib import ExitStack

import pytest
from traffic import answer_on, codes, head, metric, patient, raw

from handmade import FEATURES, write_model
from server import serve, wait_for

BODY = json.dumps(patient()).encode()
MEGABYTE = 2**20


@pytest.fixture(scope="module")
def strict(model_folder):
    with serve(model_folder, *["--max-body-mb", "1", "--max-batch", "30000", "--max-concurrent", "8"]) as server:
        yield server


def cause(connection):
    status, problem = answer_on(connection)
    return status, problem["errors"][0]["code"]


def test_a_large_body_is_refused_before_it_is_read(strict):
    with raw(strict, head(MEGABYTE + 1)) as connection:
        assert cause(connection) == (413, "body_too_large")
    with raw(strict, head(20 * MEGABYTE, more="connection: close\r\n") + b" " * 20 * MEGABYTE) as connection:
        assert cause(connection) == (413, "body_too_large")
        assert connection.recv(1) == b""
    assert strict.post("/score", content=iter([b" " * MEGABYTE, BODY])).status_code == 413
    assert strict.post("/score", content=b" " * 5 * MEGABYTE).status_code == 413
    assert strict.post("/score", content=iter([BODY.ljust(MEGABYTE)])).status_code == 200


def test_a_large_batch_or_answer_is_refused(strict):
    table = "age,temperature,lactate,diabetes,pain\n" + "68,38,1,no,Mild\n" * 30_001
    responses = [strict.post("/score/batch", content=table, headers={"content-type": "text/csv"})]
    responses += [
        strict.post("/score/batch", json={"patients": [{"features": {}}] * size}) for size in (30_001, 30_000)
    ]
    assert [codes(response) for response in responses] == [[("", "batch_too_large")]] * 3


def test_a_small_body_cannot_ask_for_a_large_matrix(tmp_path):
    features = [FEATURES[2].model_copy(update={"name": f"x{number}"}) for number in range(200)]
    with serve(write_model(tmp_path / "wide", features=features, weights=[0.01] * 200)) as server:
        tensor = {"name": "x0", "datatype": "FP64", "shape": [20_000], "data": [1] * 20_000}
        assert "over 10485 patients" in server.post("/v2/models/wide/infer", json={"inputs": [tensor]}).json()["error"]
        assert len(server.post("/score", json={"features": dict.fromkeys(range(99_999))}).json()["errors"]) <= 210


@pytest.mark.parametrize(("waiting", "size"), [(8, len(BODY)), (4, MEGABYTE)])
def test_a_full_service_says_so_and_answers_probes(strict, waiting, size):
    with ExitStack() as stack:
        for _ in range(waiting):
            connection = stack.enter_context(raw(strict, head(size, more="expect: 100-continue\r\n")))
            assert b"100 Continue" in connection.recv(100)
        response = strict.post("/score", content=BODY.ljust(size))
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        assert strict.get("/health/ready").status_code == 200
    wait_for(lambda: strict.post("/score", content=BODY.ljust(size)).is_success)


def test_bad_http_gets_a_problem(strict):
    with raw(strict, b"HELLO\r\n\r\n") as connection:
        assert cause(connection) == (400, "invalid_http")
    with raw(strict, b"GET / HTTP/1.1\r\nx: " + b"a" * 66_000) as connection:
        assert cause(connection) == (431, "head_too_large")


def test_an_offer_of_http2_as_java_makes_it_is_declined(strict):
    offer = head(len(BODY), more="Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n")
    with raw(strict) as connection:
        for _ in range(2):
            connection.sendall(offer + BODY)
            assert answer_on(connection)[1]["score"] == 0.75


def test_pipelined_requests_are_answered_in_order(strict):
    bodies = [json.dumps(patient(f"bed-{number}")).encode() for number in range(3)]
    requests = [head(len(body), more="connection: close\r\n" * (body is bodies[-1])) + body for body in bodies]
    with raw(strict, b"".join(requests)) as connection, connection.makefile("rb") as file:
        assert [part[:1] for part in file.read().split(b"bed-")[1:]] == [b"0", b"1", b"2"]


def test_slow_clients_are_turned_away(model_folder):
    batch = json.dumps({"patients": [patient()] * 40_000}).encode()
    with (
        serve(model_folder, "--client-timeout", 1) as server,
        raw(server) as silent,
        raw(server, b"POST /score HTTP/1.1\r\nhost:") as in_head,
        raw(server, head(len(BODY)) + BODY[:9]) as in_body,
        raw(server, head(len(BODY)) + BODY) as idle,
        raw(server) as deaf,
    ):
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        deaf.sendall(head(len(batch), "/score/batch") + batch)
        assert cause(in_head) == cause(in_body) == (408, "slow_client")
        assert silent.recv(1) == b""
        wait_for(lambda: metric(server, "request_failures_total", cause="slow_reader"))
        assert answer_on(idle)[0] == 200
        idle.sendall(head(len(BODY)) + BODY)
        assert answer_on(idle)[0] == 200


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_requests_in_flight_and_is_not_held_by_a_stalled_one(model_folder, workers):
    begun = head(len(BODY), more="expect: 100-continue\r\n")
    options = f"--workers {workers} --drain-seconds 1 --shutdown-timeout 2 --client-timeout 1000"
    with serve(model_folder, *options.split()) as server, raw(server, begun) as slow, raw(server, begun) as stalled:
        assert slow.recv(100) == stalled.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        server.process.terminate()
        wait_for(lambda: server.get("/health/ready").status_code == 503)
        slow.sendall(BODY)
        assert answer_on(slow)[1]["score"] == 0.75
        assert server.process.wait(60) == 0
        assert not server.events("unexpected error")
