import csv
import io

import xlsxwriter

HEADER = ["town", "size", "price", "sold"]
ROWS = [[["Ayr", "Old Bath", "Cork"][i % 3], str(20 + 7 * i), f"{1.5 + i}", "yn"[i % 2]] for i in range(12)]


def lines(table=(HEADER, *ROWS), separator=",", end="\n", **dialect):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator=end, **dialect).writerows(table)
    return file.getvalue()


def workbook(table=(HEADER, *ROWS), strays=()):
    """`strays` are further cells, as (row, column, value)."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"strings_to_numbers": True, "in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(table):
            sheet.write_row(number, 0, row)
        for stray in strays:
            sheet.write(*stray)
    return file.getvalue()


CLEAN, BODY = lines(), lines(ROWS)
