"""Time the FHIR operation and the CDS hook over HTTP, on the demo model and Bundles of growing size.

python benchmarks/clinical.py
"""

import json
import sys
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, time
from uuid import uuid4

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from server import serve  # noqa: E402

CALLS_BY_OBSERVATIONS = {3: 300, 150: 100, 1_500: 30, 15_000: 7}
OPERATION = "/fhir/RiskAssessment/$score?conditionsComplete=true"
HOOK, ISSUER, BASE = "/cds-services/pathogen-a", "https://ehr.example", "https://cds.example"
KEY = ec.generate_private_key(ec.SECP384R1())


def bundle(resources):
    return {"resourceType": "Bundle", "type": "collection", "entry": [{"resource": r} for r in resources]}


def record(observations):
    """The manual's patient, with the three Observations repeated each second: all are mapped and fresh."""
    entries = json.loads((ROOT / "docs" / "examples" / "bundle.json").read_bytes())["entry"]
    patient, *kinds, condition = (entry["resource"] for entry in entries)
    now = datetime.now(UTC)
    history = [
        kind | {"id": f"{kind['id']}-{age}", "effectiveDateTime": (now - timedelta(seconds=age)).isoformat()}
        for age in range(observations // len(kinds))
        for kind in kinds
    ]
    return patient, [*history, condition]


def hook_call(templates, patient, resources):
    prefetch = {
        key: bundle(r for r in resources if f"|{r['code']['coding'][0]['code']}" in query)
        for key, query in templates.items()
    }
    context = {"userId": "Practitioner/1", "patientId": patient["id"]}
    prefetch["patient"] = patient
    return {"hook": "patient-view", "hookInstance": str(uuid4()), "context": context, "prefetch": prefetch}


def signed(path):
    claims = {"iss": ISSUER, "aud": BASE + path, "iat": int(time()), "exp": int(time()) + 60, "jti": str(uuid4())}
    return {"Authorization": f"Bearer {jwt.encode(claims, KEY, 'ES384', {'kid': 'key'})}"}


def milliseconds(port, path, body, calls, expected):
    """The median over one connection, after a call to warm up. Signing is not timed; checking the signature is."""
    connection, times = HTTPConnection("127.0.0.1", port), []
    for _ in range(calls + 1):
        headers = signed(path) if path == HOOK else {}
        started = perf_counter()
        connection.request("POST", path, body, headers)
        answer = connection.getresponse().read()
        times.append(perf_counter() - started)
        assert expected in answer, answer
    connection.close()
    return 1000 * median(times[1:])


def main():
    with TemporaryDirectory() as folder:
        keys = Path(folder, "keys.json")
        keys.write_text(json.dumps({"keys": [ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "key"}]}))
        with serve("--cds-keys", keys, "--cds-issuers", ISSUER, "--public-url", BASE) as server:
            (service,) = server.get("/cds-services", headers=signed("/cds-services")).json()["services"]
            print("| Observations | Body, kB | `$score`, ms | Hook, ms |\n|--:|--:|--:|--:|")
            for observations, calls in CALLS_BY_OBSERVATIONS.items():
                patient, resources = record(observations)
                whole = json.dumps(bundle([patient, *resources])).encode()
                prefetched = json.dumps(hook_call(service["prefetch"], patient, resources)).encode()
                operation = milliseconds(server.port, OPERATION, whole, calls, b"probabilityDecimal")
                hook = milliseconds(server.port, HOOK, prefetched, calls, b"Severity category")
                print(f"| {observations:,} | {len(whole) / 1000:,.0f} | {operation:.1f} | {hook:.1f} |")


if __name__ == "__main__":
    main()
