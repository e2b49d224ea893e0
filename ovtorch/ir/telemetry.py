"""The environment in which OpenVINO and NNCF send no usage data."""

# Releases of openvino-telemetry that don't know its own switch keep quiet in CI.
NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1", "CI": "true"}
