-- Grain: one row per event of the period, with attributes of its whole session. The input also has the adjacent dates.
(
    select {{ columns | join(", ") }}
    from {{ events }} as event
    left join (
        select user_pseudo_id as session_visitor, session_id as session_key,
            {% for name in session_columns %}
            {% if name == "landing_page" %}
            {{ sql.aggregate_event_value("page_path", "event_name = 'page_view'") }}
            {% elif name == "is_engaged_session" %}
            max(session_engaged)
            {% else %}
            min(date)
            {% endif %} as {{ name }}{{ "," if not loop.last }}
            {% endfor %}
        from {{ events }}
        group by 1, 2
    ) as sessions on sessions.session_visitor = event.user_pseudo_id and sessions.session_key = event.session_id
    where date between {{ date_range.first | quote_date }} and {{ date_range.last | quote_date }}
)
