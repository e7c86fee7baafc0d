import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from server import serve

COLUMNS = {
    "age": np.array([68, 95]),
    "temperature": np.array([38.2, 41.7], np.float32),
    "lactate": np.array([1.5, np.nan]),
    "diabetes": np.array([False, True]),
    "pain": np.array(["Mild", "severe"], object),
}
PATIENTS = [
    {"age": 68, "temperature": 38.2, "lactate": 1.5, "diabetes": False, "pain": "Mild"},
    {"age": 95, "temperature": 41.7, "diabetes": True, "pain": "Severe"},
]
MATRIX = np.array([[68, 38.2, 1.5, 0, 1], [95, 41.7, np.nan, 1, 2]])


@pytest.fixture(scope="module")
def ward(model_folder):
    with serve(model_folder) as server:
        yield server


@pytest.fixture(scope="module")
def client(ward):
    with triton.InferenceServerClient(f"127.0.0.1:{ward.port}") as client:
        yield client


def inputs(arrays, **options):
    return [
        triton.InferInput(name, data.shape, np_to_triton_dtype(data.dtype)).set_data_from_numpy(data, **options)
        for name, data in arrays.items()
    ]


def test_health_and_metadata(client, scorer):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("ward", scorer.version)
    assert not client.is_model_ready("ward", "1")
    assert not client.is_model_ready("other")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    found = client.get_model_metadata("ward")["inputs"]
    assert [tensor["datatype"] for tensor in found] == ["FP64", "FP64", "FP64", "BOOL", "BYTES"]


@pytest.mark.parametrize("arrays", [COLUMNS, {"features": MATRIX}, {"features": MATRIX.astype(np.float32)}])
@pytest.mark.parametrize("options", [{}, {"binary_data": False}])
def test_tritonclient_gets_the_scorers_answers(client, scorer, arrays, options):
    result, expected = client.infer("ward", inputs(arrays, **options), request_id="r1"), scorer.score_many(PATIENTS)
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("r1", scorer.version)
    for name in "score", "distance_to_threshold", "distance_to_worse", "percentile_in_category":
        np.testing.assert_array_equal(result.as_numpy(name), np.array([one[name] for one in expected], float))
    np.testing.assert_allclose(result.as_numpy("probabilities"), [[*one["probabilities"].values()] for one in expected])
    assert result.as_numpy("category").tolist() == [b"hospital", b"died"]
    assert result.as_numpy("warnings").tolist() == [b"", expected[1]["warnings"][0]["message"].encode()]


def test_outputs_can_be_chosen(client):
    outputs = [triton.InferRequestedOutput("category", binary_data=False), triton.InferRequestedOutput("score")]
    result = client.infer("ward", inputs(COLUMNS), outputs=outputs)
    assert result.as_numpy("category").tolist() == ["hospital", "died"]
    assert result.as_numpy("score")[0] == 0.8
    assert result.as_numpy("warnings") is None


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (COLUMNS | {"age": np.array([68, np.nan])}, "1 of 2 patients .* index 1: age is missing"),
        (COLUMNS | {"age": np.array([np.inf, 500])}, "2 of 2 patients .* age must be a number"),
        (COLUMNS | {"age": np.array([True, False])}, "age must have the datatype FP64"),
        (COLUMNS | {"age": np.array([68])}, "must have the shape"),
        (COLUMNS | {"pain": np.array(["Awful", ""], object)}, "1 of 2 .* pain must be one of"),
        (COLUMNS | {"agee": np.array([1, 2])}, "Did you mean age"),
        ({"features": MATRIX * [1, 1, 1, 0.5, 1]}, "diabetes must be true or false"),
        ({"features": MATRIX * [1, 1, 1, 1, 2]}, "pain must be one of"),
        ({"features": MATRIX.T}, r"shape \[patients, 5\]"),
    ],
)
def test_one_bad_patient_fails_the_request(client, arrays, cause):
    with pytest.raises(InferenceServerException, match=cause) as caught:
        client.infer("ward", inputs(arrays))
    assert caught.value.status() == "400"


def test_json_data_is_flat_or_nested_and_must_fit(ward):
    def post(**tensor):
        tensor = {"name": "features", "datatype": "FP64", "shape": [2, 5]} | tensor
        return ward.post("/v2/models/ward/infer", json={"inputs": [tensor]})

    row = [68, 38, None, 0, 1]
    for data in [row, row], row * 2:
        assert post(data=data).json()["outputs"][0]["data"] == [0.75, 0.75]
    assert post(data=[], shape=[0, 5]).json()["outputs"][0]["data"] == []
    bad = [{"data": data} for data in (None, row, [row[:4], [1, *row]], [row, 1], ["68"] * 10, [True] * 10)]
    bad += [{"data": [10**400] * 10}, {"data": row * 2, "datatype": "FP128"}, {"parameters": {"binary_data_size": 80}}]
    bad += [{"data": [68.7, *row[1:]] * 2, "datatype": "INT32"}]
    bad += [{"data": [age, *row[1:]] * 2, "datatype": kind} for age, kind in [(-20, "UINT8"), (128, "INT8")]]
    assert post(data=row * 2, datatype="UINT8").status_code == 200
    for tensor in bad:
        response = post(**tensor)
        assert (response.status_code, list(response.json())) == (400, ["error"])
    assert post(shape=[10**9, 5], data=[]).status_code == 413
