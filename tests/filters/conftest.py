import pytest

from webfunnel.filters import FieldCatalog, FilterError, describe_filter, read_filter


@pytest.fixture(scope="session")
def read_expression():
    """Return a function that reads a filter with the standard catalog."""
    return lambda source, field_map=None: read_filter(source, FieldCatalog.load_standard(), field_map or {})


@pytest.fixture(scope="session")
def describe_source(read_expression):
    """Return a function that reads a filter and returns its description."""
    return lambda source, field_map=None: describe_filter(read_expression(source, field_map))


@pytest.fixture(scope="session")
def get_error_message(read_expression):
    """Return a function that asserts that a filter is rejected and returns the error message."""

    def get_message(source, field_map=None):
        with pytest.raises(FilterError) as raised:
            read_expression(source, field_map)
        return str(raised.value)

    return get_message
