"""Trains and exports models for Hyperspan."""

import os

# ONNX Runtime reads this as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
