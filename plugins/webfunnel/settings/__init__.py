"""The settings: one file per pipeline, validated into frozen models."""

from webfunnel.settings.loading import SettingsFile, load_settings, read_settings_file
from webfunnel.settings.models import Settings
from webfunnel.settings.pipelines import Pipeline, find_pipeline, list_pipelines

__all__ = [
    "Pipeline",
    "Settings",
    "SettingsFile",
    "find_pipeline",
    "list_pipelines",
    "load_settings",
    "read_settings_file",
]
