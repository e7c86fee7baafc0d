"""/score, /score/batch and /explain."""

from typing import Any

from sevscore.service import batches, documents, tabular
from sevscore.service.calls import Call, Route
from sevscore.service.messages import PatientId, read_patient
from sevscore.service.models import Model
from sevscore.service.replies import Failure, Reply, json_reply


async def _read_one(call: Call) -> tuple[Model, PatientId, Any]:
    if call.scope["query_string"]:
        raise Failure(400, "invalid_query", "This route takes no query. Name a model in the path: /models/NAME/score.")
    model = call.model()
    id, features, errors = read_patient((await documents.parse(await call.body()))[0])
    if errors:
        await call.refuse(model, errors, features, id)
    return model, id, features


async def score(call: Call) -> Reply:
    model, id, features = await _read_one(call)
    return json_reply({"id": id, **await call.score(model, features, id), "model": model.id})


async def explain(call: Call) -> Reply:
    model, id, features = await _read_one(call)
    return json_reply({"id": id, **await call.explain(model, features, id)})


async def score_batch(call: Call) -> Reply:
    model = call.model()
    if call.header("content-type").startswith("multipart/"):
        raise Failure(415, "form_body", "Send the file itself as the body, not a form: with curl, --data-binary @FILE.")
    if tabular.is_table(call):
        return await tabular.score_table(call, model)
    options = tabular.read_options(call)
    if options.absent:
        raise Failure(400, "invalid_query", "Only a table has absent columns. In JSON, a feature not measured is null.")
    if options.sort:
        raise Failure(400, "invalid_query", "Only a table can be sorted. A JSON batch is answered in its order.")
    return await batches.score_json(call, model)


ROUTES = [
    Route("POST", prefix + path, handler)
    for prefix in ("", "/models/{name}")
    for path, handler in {"/score": score, "/score/batch": score_batch, "/explain": explain}.items()
]
