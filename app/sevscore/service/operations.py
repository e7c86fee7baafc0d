"""The probes and /metrics."""

from typing import Literal

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from typing_extensions import TypedDict

from sevscore.service.calls import Call, Route
from sevscore.service.metrics import Loaded, exposition
from sevscore.service.replies import Failure, Reply, json_reply


class Health(TypedDict):
    status: Literal["ok"]


async def live(call: Call) -> Reply:
    return json_reply(Health(status="ok"))


def check_ready(call: Call) -> None:
    if call.service.server.lame_duck:
        raise Failure(503, "stopping", "The service is stopping.")
    if not call.service.registry.ready:
        raise Failure(503, "no_model", "The service has lost its model. See the log.")


async def ready(call: Call) -> Reply:
    check_ready(call)
    return await live(call)


async def metrics(call: Call) -> Reply:
    registry = call.service.registry
    registry.publish()
    models, failures = registry.models, registry.failures
    failed = {name: name in failures for name in [*models, *failures]}
    loaded = Loaded([(model, model.tally) for model in models.values()], failed)
    return Reply(exposition(loaded), CONTENT_TYPE_PLAIN_0_0_4)


ROUTES = [
    Route("GET", "/health/live", live, keyed=False),
    Route("GET", "/health/ready", ready, keyed=False),
    Route("GET", "/metrics", metrics),
]
