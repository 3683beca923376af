import io
import tracemalloc
from datetime import date

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory.errors import RefusedError
from memory.formats.tables import read_table, write_csv

TEXT = "Too late, naïve; “no”"
ROWS = [("41", 3, TEXT), ("7", None, "Two\nlines")]
PLAIN = f'task,step,feedback\n41,3,"{TEXT}"\n7,,"Two\nlines"\n'


def table(data):
    data = data.encode() if isinstance(data, str) else data
    return read_table(data, "t", required={"feedback": ["comment", "note"]}, optional={"task": ["task id"], "step": []})


def cells(data):
    return [(row.name("task"), row.integer("step"), row["feedback"]) for row in table(data)]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("cp1252"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("task,step,feedback", " Task ID , STEP,Comment"),
        PLAIN.replace("41,3", "41.0, 3.0"),
        PLAIN.replace("41,3", "4.10E+01,３"),
        f"```csv\n{PLAIN}```\n",
        f"Feedback\nWeek 12; by QA, team 2\n\n{PLAIN}\n,,\n\n",
        PLAIN.replace("\n7,", "\ntask,step,feedback\n7,"),
        f'task;step;feedback\n41,0;3;"{TEXT}"\n7;;"Two\nlines"',
        f'sep=|\ntask|step|feedback\n41|3|{TEXT}\n7||"Two\nlines"',
        f'task\tstep\tfeedback\n41\t3\t{TEXT}\n7\t\t"Two\nlines"',
        f'note,feedback,who,task,step,\nx,"{TEXT}",me,41,3,\ny,"Two\nlines",me,7\n,,total,,,',
    ],
)
def test_table_saved_in_any_usual_way_gives_the_same_rows(data):
    assert cells(data) == ROWS


def test_workbook_gives_the_rows_of_every_sheet_that_has_the_header():
    header = [None, "Task", "Step", "Feedback"]
    data = workbook(
        Cover=[["Feedback"], ["Collected in May"]],
        May=[["Review"], [], header, [None, 41.0, 3, TEXT, "in the margin"]],
        June=[header, [None, 7, None, "Two\nlines"]],
    )
    assert cells(data) == ROWS
    assert [row.where for row in table(data)] == ["t, sheet May, row 4", "t, sheet June, row 2"]


def test_date_cell_comes_as_iso_text():
    assert table(workbook(A=[["feedback"], [date(2024, 2, 1)]]))[0]["feedback"].startswith("2024-02-01")


def test_row_is_placed_as_a_spreadsheet_would_number_it():
    assert [row.where for row in table(f"Title\n\n{PLAIN}8,,Last")] == ["t, row 4", "t, row 5", "t, row 6"]


def test_row_with_an_unquoted_separator_is_refused_and_the_others_are_read():
    spilled, whole = table("task,feedback\n1,Late, and rude\n2,Fine\n")
    assert whole["feedback"] == "Fine"
    with pytest.raises(RefusedError, match="more cells than the header"):
        spilled["feedback"]


@pytest.mark.parametrize(("step", "cause"), [("1.000", "ambiguous"), ("2.5", "whole number"), ("two", "whole number")])
def test_number_that_is_unclear_is_refused_with_the_cause(step, cause):
    with pytest.raises(RefusedError, match=cause):
        cells(f"step,feedback\n{step},Late")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("task,remark\n1,Late", "no column named feedback. Its columns are: task, remark"),
        ("", "empty"),
        ("comment,note\na,b", "row 1: both 'comment' and 'note'"),
        ('task,feedback\n1,"Late\n2,Rude\n', "row 2: a quotation mark"),
        ('task,feedback\n1,"Late\n2,Rude\n3,"Slow, very"\n', "line 2 makes one cell of everything up to line 4"),
        ('task,feedback\nT-9,"Late\nT-10,Rude\nT-11,Too wide by 5"\n', "row 2: a quotation mark on line 2"),
        (b"PK\x03\x04 and no more", "not a readable .xlsx"),
        (b"\xd0\xcf\x11\xe0", "old .xls"),
    ],
)
def test_table_that_cannot_be_read_is_refused_with_the_cause(data, cause):
    with pytest.raises(RefusedError, match=cause):
        table(data)


def test_written_text_cannot_become_a_formula_and_numbers_stay_numbers():
    assert list(write_csv(["a"], [["=1+1"], [" @x"], ["-"], [-1]])) == [
        "a\r\n",
        "'=1+1\r\n",
        "' @x\r\n",
        "'-\r\n",
        "-1\r\n",
    ]


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("='+-@\",;\n a").map(str.strip))
def test_written_text_is_read_back_as_it_was(text):
    [row] = table("".join(write_csv(["task", "feedback"], [[1, text]])))
    assert row["feedback"] == text


def test_cell_of_several_lines_is_read_though_its_lines_have_separators_and_a_space_follows_it():
    assert cells('task,feedback\n1,"Late:\nfirst, ""no""\n2, no" \n2,5" wide\n') == [
        ("1", None, 'Late:\nfirst, "no"\n2, no'),
        ("2", None, '5" wide'),
    ]


def test_far_cells_of_a_sparse_sheet_take_no_memory():
    def peak(column):
        data = workbook(Sheet=[["task", "feedback"], *({1: task, 2: "Late", column: 1} for task in range(1000))])
        tracemalloc.start()
        try:
            assert len(table(data)) == 1000
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    near = peak(3)
    assert peak(250) < 1.5 * near
