"""What the name of a column hints at. Each pattern is for `Cells.name_words`."""

import re

_OWNERS = (
    "account|client|customer|employee|item|member|order|passenger|patient|product|record|store|student|user"
    "|invoice|receipt|transaction|serial|sample|case|policy|phone|ref|reference"
)
ID_NAME = re.compile(
    rf"(^|[\W_])(id|uuid|guid)$|^id[\W_]|({_OWNERS})id$"
    r"|^(unnamed.*|__index_level_\d+__|index|row ?(no|num|number|names?)?|no\.?|#)?$"
    rf"|(^|[\W_])({_OWNERS})[\s_.-]*(no\.?|nr\.?|number|#)$"
)
LABEL_NAME = re.compile(r"(^|[\W_])((sur|first|last|user)?name|e-?mail)$")
CODE_NAME = re.compile(r"(^|[\W_])(zip|zipcode|postcode|plz|fips|(zip|post|postal|area)[\W_]?code)$")
YEAR_NAME = re.compile(r"year|\byr\b|\bage\b")
TIME_NAME = re.compile(r"(^|[\W_])(date|datetime|time|timestamp|ts|epoch|created|updated)($|[\W_])|_at$")
BIRTH_NAME = re.compile(r"birth|born|(^|[\W_])dob($|[\W_])")
