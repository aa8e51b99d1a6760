"""What a file holds for one kind of object."""

from typing import NamedTuple


class Schema(NamedTuple):
    """Fields are the object's attributes and its constructor's keywords, unless the class has the methods
    `export_state` and `from_state`, which then give and take them as a dict."""

    home: str  # The class, as "module:name" within nearkin. It is imported only when a file names it.
    fields: dict[str, str]  # Each field's name in the file, and its meaning.
