"""Recall by meaning. Needs the `semantic` extra, and is imported only when that is switched on."""

import os

# ONNX Runtime reports its use to its makers from the moment that it is imported. `putenv` tells it not to,
# and leaves the host program's `os.environ` as it is.
if "ORT_DISABLE_TELEMETRY" not in os.environ:
    os.putenv("ORT_DISABLE_TELEMETRY", "1")
