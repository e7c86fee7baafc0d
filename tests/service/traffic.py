"""Clients for the service's tests."""

import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count

from prometheus_client.parser import text_string_to_metric_families

from handmade import PATIENT


def patient(id="bed-1", **changes):
    return {"id": id, "features": PATIENT | changes}


def codes(response):
    return [(error["feature"], error["code"]) for error in response.json()["errors"]]


def metric(server, name, **labels):
    """The sum of the samples with that name and those labels."""
    families = text_string_to_metric_families(server.get("/metrics", headers={"connection": "close"}).text)
    samples = [sample for family in families for sample in family.samples if sample.name == f"sevscore_{name}"]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@contextmanager
def load(port, clients=4, path="/score", body=patient):
    """Post without pause. Gives a growing list of (status, answer); a client whose connection fails adds None."""
    answers, stop, ids = [], threading.Event(), count()

    def client():
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            while not stop.is_set():
                try:
                    connection.request("POST", path, json.dumps(body(next(ids))).encode())
                    response = connection.getresponse()
                    text = response.read()
                except (OSError, http.client.HTTPException):
                    return answers.append(None)
                answers.append((response.status, json.loads(text) if response.status == 200 else text))
        return None

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client) for _ in range(clients)]
        try:
            yield answers
        finally:
            stop.set()
    for one in running:
        one.result()


def statuses(answers):
    return {answer and answer[0] for answer in answers}


@contextmanager
def raw(server, sent=b""):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(sent)
        yield connection


def head(length, path="/score", more=""):
    return f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n{more}\r\n".encode()


def answer_on(connection):
    with closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return response.status, json.loads(response.read())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]
