"""The soak test: every DAG runs under a real scheduler while faults are injected. See docs/soak.md."""

import os

# Set before gRPC is imported, because it reads GRPC_VERBOSITY once.
os.environ |= {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true", "GRPC_VERBOSITY": "NONE"}
