"""The docs' page of schemas. Run this file to write it again."""

from pathlib import Path

from nearkin.saving.schemas import SCHEMAS

PAGE = Path(__file__).parents[2] / "docs" / "model-format.md"


def page():
    alike = {}
    for name, schema in SCHEMAS.items():
        fields = "<br>".join(f"`{field}`: {meaning}" for field, meaning in schema.fields.items())
        alike.setdefault(fields, []).append(f"`{name}`")
    rows = "".join(f"| {', '.join(names)} | {fields} |\n" for fields, names in alike.items())
    return (
        "# The schemas of the model file\n\n"
        "These are all the objects that a file of [format 2](saving.md) can hold.\n\n"
        f"| object | fields |\n| --- | --- |\n{rows}"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
