import json
import re
from collections import Counter
from itertools import permutations
from pathlib import Path

import pytest
import yaml

PRESETS_YAML = (Path(__file__).parents[2] / "plugins/webfunnel/reports/presets.yaml").read_text(encoding="utf-8")
ALL_PRESETS = yaml.safe_load(PRESETS_YAML)
PRESETS = {name: report for name, report in ALL_PRESETS.items() if "cohort" not in report}  # see test_cohorts.py
FAMILIES = {
    "overview": 5,
    "active_users": 3,
    "acquisition": 8,
    "traffic": 6,
    "events": 3,
    "content": 4,
    "items": 9,
    "purchases": 2,
    "publisher_ads": 4,
    "users": 7,
    "audiences": 1,
    "tech": 10,
}


def list_filter_fields(report):
    return re.findall(r"(?:^|[,;])(\w+)", report.get("dimension_filter", ""))


def read_recording(shared_data, name):
    return json.loads((shared_data / "ga4-api" / name).read_text(encoding="utf-8"))


def test_every_family_is_present():
    assert Counter(re.match("|".join(FAMILIES), name)[0] for name in PRESETS) == FAMILIES


def test_preset_names_and_definitions_are_unique():
    assert [name.value for name, _ in yaml.compose(PRESETS_YAML).value] == list(ALL_PRESETS)
    assert len({json.dumps(report) for report in PRESETS.values()}) == len(PRESETS)


@pytest.mark.parametrize("name", PRESETS)
def test_preset_is_incremental_and_within_the_api_limits(name):
    report = PRESETS[name]
    dimensions, metrics = report["dimensions"], report["metrics"]
    assert re.fullmatch("[a-z]+(_[a-z0-9]+)*", name)
    assert len(name) <= 40
    assert set(report) <= {"dimensions", "metrics", "dimension_filter"}
    assert dimensions[0] == ("isoYearIsoWeek" if name.endswith("_weekly") else "date")
    assert len(dimensions + list_filter_fields(report)) <= 9
    assert 1 <= len(metrics) <= 10
    assert len({*dimensions, *metrics}) == len(dimensions) + len(metrics)


def test_every_field_has_its_current_name(shared_data):
    catalog = read_recording(shared_data, "metadata-property-0.json")
    dimensions, metrics = ({field["apiName"] for field in catalog[kind]} for kind in ("dimensions", "metrics"))
    for name, report in PRESETS.items():
        assert set(report["dimensions"]) <= dimensions, name
        assert set(report["metrics"]) <= metrics, name
        assert set(list_filter_fields(report)) <= dimensions | metrics, name


def test_fields_of_each_preset_are_compatible(shared_data):
    excluded = read_recording(shared_data, "field-exclusions.json")
    incompatible_pairs = [
        (name, first, second)
        for name, report in PRESETS.items()
        for first, second in permutations(report["dimensions"] + report["metrics"] + list_filter_fields(report), 2)
        if second in excluded[first]
    ]
    assert incompatible_pairs == []
