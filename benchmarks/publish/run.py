"""The measured process: what the publish task does, for the pipeline that the argument names."""

import sys

from webfunnel.orchestration.hooks.publish import publish_pipeline
from webfunnel.settings import find_pipeline

if __name__ == "__main__":
    publish_pipeline(find_pipeline(sys.argv[1]), ["publish"]).raise_errors()
