"""Uses a server as Triton's own client does: triton_client.py HOST:PORT."""
import sys

import numpy as np
import tritonclient.http as http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

client = http.InferenceServerClient(sys.argv[1], concurrency=8)


def tensor(name, values, binary=True):
    given = http.InferInput(name, values.shape, np_to_triton_dtype(values.dtype))
    return given.set_data_from_numpy(values, binary_data=binary)


assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("double", "1")
assert not client.is_model_ready("absent")
assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
assert client.get_model_metadata("double")["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 2]}]
assert client.get_model_config("double")["output"] == [{"name": "y", "data_type": "TYPE_FP32", "dims": [-1, 2]}]

batches = [np.arange(2 * rows, dtype=np.float32).reshape(rows, 2) % 100 for rows in [*range(1, 20), 50_000]]
for x, call in [(x, client.async_infer("double", [tensor("x", x)])) for x in batches]:
    assert (call.get_result().as_numpy("y") == x @ np.array([[2, 0], [1, -1]])).all()

values = {
    "bool": np.array([True, False, True]),
    "uint8": np.array([0, 255, 7], np.uint8),
    "int32": np.array([-(2**31), 2**31 - 1, 0], np.int32),
    "int64": np.array([-(2**63), 2**63 - 1, 2**53 + 1], np.int64),
    "float16": np.array([65504, -0.5, 1e-7], np.float16),
    "double": np.array([1e308, -0.1, 5e-324]),
}
inputs = [tensor(name, it, binary=name not in ("uint8", "double")) for name, it in values.items()]
for binary in (True, False):
    outputs = [http.InferRequestedOutput(f"same_{name}", binary_data=binary) for name in reversed(values)]
    result = client.infer("types", inputs, outputs=outputs, request_id="seven")
    assert result.get_response()["id"] == "seven"
    for name, wanted in values.items():
        got = result.as_numpy(f"same_{name}")
        assert got.dtype == wanted.dtype and (got == wanted).all(), (name, got)

try:
    client.infer("double", [tensor("x", np.zeros((1, 2), np.int32))])
except InferenceServerException as error:
    print(error.status(), error.message())
