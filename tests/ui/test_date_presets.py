from datetime import date

from webfunnel.ui.date_presets import build_date_presets


def test_presets_are_calendar_periods_that_end_before_today():
    assert {label: str(days) for label, days in build_date_presets(date(2026, 3, 9), first_weekday=0).items()} == {
        "Yesterday": "2026-03-08",
        "Last week": "2026-03-02 to 2026-03-08",
        "Last 30 days": "2026-02-07 to 2026-03-08",
        "This month": "2026-03-01 to 2026-03-08",
        "Last month": "2026-02-01 to 2026-02-28",
    }


def test_the_first_of_a_month_has_no_current_month_and_weeks_follow_the_week_start():
    presets = build_date_presets(date(2026, 1, 1), first_weekday=6)
    assert "This month" not in presets
    assert str(presets["Last month"]) == "2025-12-01 to 2025-12-31"
    assert str(presets["Last week"]) == "2025-12-21 to 2025-12-27"
