"""Text that is safe to print."""


def escape_control_characters(text: str) -> str:
    """Return `text` with escapes for control characters. Anyone can send them to GA4, and a terminal executes them."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
