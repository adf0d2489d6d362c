"""Text files as people save them: the same table as the clean file, or a message that names the cause."""

import csv
import os

import numpy as np
import pytest

from tests.table.helpers import (
    CLEAN,
    DECLARED,
    csv_text,
    model,
    plain,
    predict,
    refusal,
    summary,
    train,
    write,
)

TEXT = csv_text()
HEADER, BODY = TEXT.split("\n", 1)
COMMAS = CLEAN | {"temp": ["36,6", "38,25", None, "-0,5", "41", "37,125"]}


def changed(**columns):
    return csv_text(CLEAN | columns)


SAVED = {
    "clean": TEXT,
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + TEXT).encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "cr cr lf": TEXT.replace("\n", "\r\r\n"),
    "mixed line ends": TEXT.replace("\n", "\r\n", 2),
    "no last line end": TEXT.rstrip(),
    "end-of-file mark": TEXT + "\x1a",
    "tabs": csv_text(delimiter="\t"),
    "bars": csv_text(delimiter="|"),
    "semicolons": csv_text(delimiter=";"),
    "decimal commas": csv_text(COMMAS, delimiter=";"),
    "quoted decimal commas": csv_text(COMMAS),
    "sep line": "sep=;\r\n" + csv_text(COMMAS, delimiter=";"),
    "odd sep line": "sep=^\n" + csv_text(delimiter="^"),
    "all quoted": csv_text(quoting=csv.QUOTE_ALL),
    "title": "Ward survey, by state\n\n" + TEXT,
    "title that is the target": "state\n" + TEXT,
    "padded title": "Survey,,,,\n,,,,\n" + TEXT,
    "title with a quote": '"Survey of 3 wards\n' + TEXT,
    "comments": "# logger 7; v1\n# started: today\n" + TEXT,
    "empty rows": f"\n{HEADER}\n\n,,,,\n  \n{BODY},,,,\n\n",
    "spaces": TEXT.replace(",T", " ,  T")
    .replace(",ok", " , ok ")
    .replace(',"t', ',  "t')
    .replace("p,p", "p , p"),
    "a separator ends every line": csv_text(CLEAN | {"": [None] * 6}),
    "a separator ends the header": f"{HEADER},\n{BODY}",
    "a separator ends each row": csv_text(CLEAN | {"": [None] * 6}).replace("state,", "state"),
    "row names": csv_text({"": range(1, 7)} | CLEAN),
    "row names with no header": csv_text({"": range(1, 7)} | CLEAN, quoting=csv.QUOTE_ALL)[3:],
    "spelled numbers": changed(temp=["3.66e1", "+38.250", "", "\u22120.5", "41.", "37.125"]),
    "grouped by spaces": changed(pulse=["60", "1\u00a0250", "72", "", "88", "91.0"]),
    "grouped with decimals": changed(pulse=["60", "1,250.0", "72", "", "88", "91"]),
    "flag words": changed(fever=["FALSE", "TRUE", "NA", "false", "true", "False"]),
    **{
        f"gap {gap}": changed(temp=[36.6, 38.25, gap, -0.5, 41, 37.125])
        for gap in ("NA", "N/A", "NaN", "?", " NA ", "#N/A", "NULL")
    },
}


@pytest.mark.parametrize("statements", ["", DECLARED], ids=["inferred", "declared"])
@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_table(tmp_path, form, statements):
    assert summary(train(write(tmp_path, SAVED[form]), statements)) == summary(train(CLEAN, statements))


def test_the_clean_table_holds_what_the_file_says(tmp_path):
    typed, table = train(write(tmp_path, TEXT), DECLARED)
    assert typed.classes == ("ill", "ok")
    assert table.labels.tolist() == [1, 0, 1, 1, 0, 1]
    assert plain(table.columns["temp"]) == [float(np.float32(36.6)), 38.25, None, -0.5, 41, 37.125]
    assert plain(table.columns["pulse"]) == CLEAN["pulse"]
    assert plain(table.columns["fever"]) == [0, 1, None, 0, 1, 0]
    assert typed.features[3].values == ("NA", "None", "Zürich", 'the "big", one', "two\nlines")
    assert plain(table.columns["ward"]) == [2, 0, 1, None, 3, 4]


def test_a_header_may_differ_in_case_and_spacing(tmp_path):
    path = write(tmp_path, "Body Temp,x,X,STATE\n1,2,3,a\n4,5,6,b\n")
    _, table = train(path, "features { body_temp, x, X: number }")
    assert [column.tolist() for column in table.columns.values()] == [[1, 4], [2, 5], [3, 6]]


def test_a_label_that_is_the_targets_name_is_not_the_header(tmp_path):
    typed, table = train(write(tmp_path, ",x,spam\n1,0.5,spam\n2,0.7,ham\n"), target="spam")
    assert (typed.classes, table.rows) == (("ham", "spam"), 2)


GOOD = "x,y,state\n1.5,a,ok\n2.5,b,ill\n3.5,a,ok\n"
FAULTS = {
    "legacy encoding": ((GOOD + "4,é,ok\n").encode("cp1252"), "line 5, character 3", "`encoding`"),
    "utf-16 with no mark": (GOOD.encode("utf-16-le"), "line 1", "utf-16-le"),
    "short row": (GOOD + "4,a\n5,b,ok\n", 'line 5, column "state"', "short"),
    "long row": (GOOD + "4,a,ok,more\n", "line 5, column 4", "long"),
    "long row that ends empty": (GOOD + "4,5,a,\n", "line 5, column 4", "long"),
    "unclosed quote": (GOOD + '4,"a,ok\n5,b,ill\n', 'line 5, column "y"', "unclosed quote"),
    "unclosed quote before another": (GOOD + '4,"a,ok\n5,"b",ill\n', "line 5", "unclosed quote"),
    "unclosed quote in the header": (GOOD.replace("y", '"y'), "line 1", "unclosed quote"),
    "duplicate headers": ("title\n" + GOOD.replace("y", "x"), "line 2", 'columns 1 and 2 are both "x"'),
    "units row": (GOOD.replace("state\n", "state\nmm,-,-\n"), 'line 2, column "x"', "row of units"),
    "no label": (GOOD + "4,a,\n", 'line 5, column "state"', "no label"),
    "totals": (GOOD + "7.5,,Total\n", "line 5", "row of totals"),
    "stray word": (GOOD + "oops,a,ok\n", 'line 5, column "x"', '"oops" is not a number'),
    "line after a quoted newline": (GOOD + '\n4,"a\nb",ok\noops,a,ok\n', 'line 8, column "x"', "oops"),
    "two stray quotes": (GOOD + '4,",ok\n5,b,ill\n6,",ok\n', 'line 5, column "y"', "one cell of 3 rows"),
    "header again": (GOOD + GOOD, "line 5", "repeats the header"),
    "header again among words": ("y,state\na,ok\nb,ill\n" * 2, "line 4", "repeats the header"),
    "header again with its mark": ((GOOD.encode("utf-8-sig")) * 2, "line 5", "repeats the header"),
    "another separator": (GOOD.replace(",", ":"), 'no column "state"', '`separator ":"`'),
    "lines in quotes": ('"x,state"\n"1,ok"\n', 'no column "state"', "one quoted cell"),
    "underscore in a number": (GOOD + "1_000,a,ok\n", "line 5", "not a number"),
    "odd spelling of NaN": (GOOD + "nan(1),a,ok\n", "line 5", "not a number"),
    "two signs": (GOOD + "+-1,a,ok\n", "line 5", "not a number"),
    "comma either way": (GOOD + '"1,234",a,ok\n', 'line 5, column "x"', '"1,234" is ambiguous'),
    "comma either way, semicolons": ("x;state\n1,234;a\n5;b\n", "line 2", '`decimal ","` for 1.234'),
    "point either way": ("x;state\n950;a\n1.234;b\n", "line 3", '"1.234" is ambiguous'),
    "point among decimal commas": ("x;y;state\n0,5;950;a\n1;1.234;b\n", "line 3", "ambiguous"),
    "both marks": (GOOD + '"4,5",a,ok\n', "line 5", "decimal mark"),
    "no rows": ("x,y,state\n\n", "data.csv", "no rows"),
    "empty": ("", "data.csv", "empty"),
    "compressed": (b"\x1f\x8b\x08\x00", "data.csv", "compressed"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_name_their_cause_and_place(tmp_path, fault):
    content, place, cause = FAULTS[fault]
    message = refusal(train, write(tmp_path, content))
    assert "data.csv" in message
    assert place in message
    assert cause in message


MANY_ROWS = "x,y,state\n" + "".join(f"{row}.5,a,{'ok' if row % 2 else 'ill'}\n" for row in range(300))


@pytest.mark.parametrize("word", ["NA", "NaN"])
def test_a_late_word_is_a_gap_among_numbers_and_a_category_among_texts(tmp_path, word):
    typed, table = train(write(tmp_path, f"{MANY_ROWS}{word},{word},ok\n"))
    assert plain(table.columns["x"])[-2:] == [299.5, None]
    assert typed.features[1].values == (word, "a")


@pytest.mark.parametrize("word", ["Nan", "oops", "1_0"])
def test_a_late_stray_word_is_refused(tmp_path, word):
    message = refusal(train, write(tmp_path, f"{MANY_ROWS}{word},a,ok\n"))
    assert f'line 302, column "x": "{word}" is not a number' in message


@pytest.mark.parametrize(("mark", "expected"), [(",", [1.234, 5]), (".", [1234, 5])])
def test_decimal_settles_a_doubtful_comma(tmp_path, mark, expected):
    path = write(tmp_path, 'x,state\n"1,234",a\n5,b\n')
    _, table = train(path, f'data {{ decimal "{mark}" }}\nfeatures {{ x: number }}')
    assert table.columns["x"].tolist() == expected


def test_other_columns_settle_a_doubtful_comma(tmp_path):
    _, table = train(write(tmp_path, "x;y;state\n1,234;0,5;a\n5;1;b\n"), "features { x: number }")
    assert table.columns["x"].tolist() == [1.234, 5]


@pytest.mark.parametrize(
    "content",
    [
        "x;город\n1,125;Омск\n0,5;Тверь\n".encode("cp1251"),
        "x,город\n1.125,Омск\n0.5,Тверь\n",
        "x\tгород\n1.125\tОмск\n0.5\tТверь\n".encode("utf-16"),
    ],
)
def test_stored_options_read_their_own_files_and_clean_ones(tmp_path, content):
    options = 'data { encoding "cp1251"; separator ";"; decimal ","; sheet "Trial" }'
    classifier = model("x: number; город: nominal {Омск, Тверь}", "x > 1 and город == Омск", options)
    table = predict(classifier, write(tmp_path, content))
    assert [column.tolist() for column in table.columns.values()] == [[1.125, 0.5], [0, 1]]


def test_a_declared_separator_is_used(tmp_path):
    path = write(tmp_path, 'x  state\n1.5 "a b"\n2.5   c\n')
    assert train(path, 'data { separator " " }')[0].classes == ("a b", "c")


def test_a_single_column_keeps_its_gaps(tmp_path):
    table = predict(model("x: number", "x > 1"), write(tmp_path, 'x\n1\n\n""\n2\n\n'))
    assert plain(table.columns["x"]) == [1, None, None, 2]
    stored = model("x: number", "x > 1", 'data { separator ";"; decimal "," }')
    assert plain(predict(stored, write(tmp_path, "x\n1,5\n")).columns["x"]) == [1.5]


def test_empty_cells_are_a_case_unless_the_file_has_labels(tmp_path):
    classifier = model("x, y: number", "x > 1 and y > 1")
    assert plain(predict(classifier, write(tmp_path, "x,y\n1,2\n\n,\n")).columns["x"]) == [1, None]
    assert predict(classifier, write(tmp_path, "x,y,state\n1,2,ok\n,,\n")).rows == 1
    assert predict(classifier, write(tmp_path, "x,y\n")).rows == 0


def test_a_very_long_cell(tmp_path):
    long = "a" * 3_000_000
    typed, _ = train(write(tmp_path, f"x,state\n{long},a\nb,b\n"))
    assert typed.features[0].values == (long, "b")


@pytest.mark.parametrize("name", ["d[1].csv", "d*.csv", "it's é.txt", "d\\[1].csv", "d.csv.gz", "\udcff.csv"])
def test_a_path_is_only_a_path(tmp_path, name):
    folder = tmp_path / "state=9"
    folder.mkdir()
    write(folder, "x,state\n1,a\n2,b\n", "d1.csv")
    assert summary(train(write(folder, TEXT, name))) == summary(train(CLEAN))


def test_only_a_regular_file_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "is a folder" in refusal(train, tmp_path)
    assert "not a regular file" in refusal(train, tmp_path / "pipe")
    assert "no such data file" in refusal(train, tmp_path / "*.csv")


@pytest.mark.parametrize(
    "content",
    [
        '"x" "y" "state"\n"1" 1.5 "a" "ok"\n"2" 2.5 "b" "ill"\n"3" 3.5 "a" "ok"\n',
        "x\ty\tstate\n1\t1.5\ta\tok\n2\t2.5\tb\till\n3\t3.5\ta\tok\n",
        GOOD.replace(",", "   "),
        "# " + GOOD,
        "# " + GOOD.replace(",", " "),
    ],
)
def test_the_defaults_of_r_and_numpy_give_the_clean_table(tmp_path, content):
    features = "features { x: float32; y: nominal }"
    clean = summary(train(write(tmp_path, GOOD), features))
    assert summary(train(write(tmp_path, content), features)) == clean


def test_columns_may_hold_their_own_names(tmp_path):
    path = write(tmp_path, "x,y\nx,y\no,y\no,n\no,n\no,n\no,n\no,n\no,n\n")
    assert train(path, target="y")[1].rows == 8


def test_an_empty_target_column_is_no_labels(tmp_path):
    path = write(tmp_path, "x,state\n1,\n2,\n")
    assert predict(model("x: number", "x > 1"), path, labelled=None).labels is None


def test_whole_numbers_saved_as_floats_are_the_listed_categories(tmp_path):
    path = write(tmp_path, "x,o,state\n1.0,2.0,0.0\n,1.0,1.0\n01,,0\n")
    features = "features { x: nominal {1, more}; o: ordinal {1 < 2} }"
    _, table = train(path, features, target="state {0, 1}")
    assert (plain(table.columns["x"]), plain(table.columns["o"])) == ([0, None, 2], [1, 0, None])
    assert table.labels.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("cells", "numbers", "unit"),
    [
        (["8.5%", "12 %", "NA"], [8.5, 12, None], "%"),
        (["$67,349", "($1,200.50)", "$ -"], [67_349, -1200.5, 0], "$"),
        (["1.200,50 €", "-3 €", "0"], [1200.5, -3, 0], "€"),
        (["1 year", "10 years", ""], [1, 10, None], "years"),
        (["36.5 °C", "40°C", ""], [36.5, 40, None], "°C"),
        (["1 day, 0:00:05", "0:01:30.5", "2 days 00:00:00"], [86_405, 90.5, 172_800], "s"),
        (["P1DT0H0M5S", "-PT90.5S", "P0D"], [86_405, -90.5, 0], "s"),
        (["1 year old", "2 years old", ""], [1, 2, None], "years old"),
        (["70 m2", "8.5 m2", ""], [70, 8.5, None], "m2"),
        (["700 sq ft", "1,200.5 sq ft", ""], [700, 1200.5, None], "sq ft"),
        (["5.5 L/100km", "5e-1 L/100km", ""], [5.5, 0.5, None], "L/100km"),
        (['12"', '0.5"', ""], [12, 0.5, None], '"'),
        (["(2.5%)", "%4", ""], [-2.5, 4, None], "%"),
        (["SEK 12.50", "7 SEK", ""], [12.5, 7, None], "SEK"),
        (["$1.5M", "-$2M", ""], [1.5, -2, None], "$M"),
        (["฿1,200/h", "฿90/h", ""], [1200, 90, None], "฿/h"),
        (["(2.5)", "4-", "7"], [-2.5, -4, 7], None),
    ],
)
def test_amounts_are_numbers_with_a_unit(tmp_path, cells, numbers, unit):
    path = write(tmp_path, csv_text({"x": cells, "state": list("aba")}))
    for statements in ("", "features { x: number }"):
        typed, table = train(path, statements)
        assert (plain(table.columns["x"]), typed.features[0].unit) == (numbers, unit)


@pytest.mark.parametrize("form", ["{} Main St", "{}/B", "P{}D", "SKU {}", "{}th", "{}@x.org"])
def test_codes_and_addresses_are_no_amounts(tmp_path, form):
    path = write(tmp_path, csv_text({"x": [form.format(n) for n in (4, 5, 6) * 4], "state": list("ab") * 6}))
    assert train(path)[0].features[0].values == tuple(form.format(n) for n in (4, 5, 6))


def test_a_gap_code_among_amounts_needs_no_unit(tmp_path):
    path = write(tmp_path, "x,state\n5%,a\n-999.0,b\n7%,b\n")
    assert plain(train(path, 'data { missing "-999" }')[1].columns["x"]) == [5, None, 7]


def test_doubtful_amounts_are_refused(tmp_path):
    assert "ambiguous" in refusal(train, write(tmp_path, "x,state\n1.200 €,a\n950 €,b\n"))
    assert "ambiguous" in refusal(train, write(tmp_path, 'x,picks,state\n"$67,349","1,2",a\n$950,3,b\n'))
    stored = model('x: number unit "kg"', "x > 1")
    assert 'in "lb"' in refusal(predict, stored, write(tmp_path, "x\n5 lb\n"))
    assert "fractions" in refusal(predict, model("x: number", "x > 0.5"), write(tmp_path, "x\n5%\n"))


@pytest.mark.parametrize(
    ("body", "label"),
    [
        (GOOD.partition("\n")[2] * 3, "ok"),
        ("0,0,ok\n2.5,7,ill\n1.5,3,ok\n", "ok"),
        ("p,x,p\ne,x,s\np,b,p\ne,b,s\n" * 5, "p"),
        ("1.5 4 1\n2.5 3 0\n0.5 9 1\n", "1"),
        ("2,rare,ok\n" + "1.5,a,ok\n2.5,b,ill\n" * 9, "ok"),
        ("2,rare,1\n" + "1.5,a,1\n2.5,b,0\n" * 9, "1"),
        ("2,a,dead\n" + "1.5,a,ok\n2.5,b,ill\n" * 9, "dead"),
        ("?,?,ok\n" + "1.5,a,ok\n2.5,b,ill\n" * 9, "ok"),
        ("".join(f"2024-01-{day},{day}.5,{day % 2}\n" for day in range(10, 20)), "1"),
    ],
)
def test_a_row_of_data_is_never_the_header(tmp_path, body, label):
    path = write(tmp_path, body)
    for target in (label, "state"):
        assert "seems to have no header" in refusal(train, path, target=target)
    assert train(path, "data { columns x, y, state }")[1].rows == body.count("\n")
    assert "`columns` names 2" in refusal(train, path, "data { columns x, state }")


@pytest.mark.parametrize(
    ("header", "row"),
    [("400,410,colour", "0.{},0.5,red"), ("2019,2020,2021", "{}000,{}000,{}000"), ("0.5,1.0,site", "{},0,a")],
)
def test_a_header_may_hold_numbers(tmp_path, header, row):
    rows = "".join(f"{row.format(n, n, n)},{'ab'[n % 2]}\n" for n in (1, 2, 3, 4) * 5)
    assert sorted(train(write(tmp_path, f"{header},state\n{rows}"))[1].columns) == header.split(",")


def test_a_model_with_columns_reads_new_cases_with_or_without_a_header(tmp_path):
    stored = model("x, y: number", "x > 1 and y > 1", "data { columns state, x, y }")
    for text in ("ok,1,2\n", "1,2\n", "y,x\n2,1\n"):
        table = predict(stored, write(tmp_path, text))
        assert [column.tolist() for column in table.columns.values()] == [[1], [2]]


def test_a_duplicate_header_matters_only_if_it_is_used(tmp_path):
    path = write(tmp_path, "x,note,note,state\n1,p,q,a\n5,r,s,b\n")
    for statements in ("features { x: number }", "ignore note"):
        assert list(train(path, statements)[1].columns) == ["x"]
    assert predict(model("x: number", "x > 1"), path).rows == 2


CASES = "".join(f"case {n},{n}.02,{n * n}\n" for n in range(1, 21))


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        (f"{CASES}Total,,\n", 22),
        (f"{CASES},210.4,2870\n", 22),
        (f"{CASES},210,\n", 22),
        (f"{CASES}All,10.52,2870\n", 22),
        (f"{CASES}Total général,1,1\nSource: the registry,,\n", 22),
        (f"{CASES},210.4,2870\n,10.52,143.5\n", 22),
        (f"All,210.4,2870\n{CASES}", 2),
        (f"{CASES}Average,10.5,144\n", 22),
        (f"{CASES}North Total,210.4,\n{CASES}South Total,210.4,\n", 22),
        (f"{CASES}Subtotal,,2870\n{CASES}", 22),
    ],
)
def test_prediction_refuses_a_row_of_totals(tmp_path, rows, line):
    message = refusal(predict, model("x, y: number", "x > 1 and y > 1"), write(tmp_path, f"name,x,y\n{rows}"))
    assert f"line {line}: " in message
    assert "row of totals" in message


def test_totals_may_be_of_one_column_in_many(tmp_path):
    path = write(tmp_path, "x,a,b,c,d,e,f\n" + "3,1,2,3,4,5,6\n" * 20 + "60,,,,,,\n")
    names = list("xabcdef")
    stored = model(f"{', '.join(names)}: number", " and ".join(f"{name} > 1" for name in names))
    assert "line 22: the numbers are their columns' sums" in refusal(predict, stored, path)


def test_a_category_with_total_in_it_may_sum_a_few_rows_by_chance(tmp_path):
    path = write(tmp_path, "kind,x\nHip,1\nHip,2\nHip,1\nTotal knee,4\n" + "Hip,3\nTotal knee,2\n" * 9)
    assert predict(model("x: number", "x > 1"), path).rows == 22


def test_average_may_be_the_last_rows_grade(tmp_path):
    path = write(tmp_path, "grade,x\nGood,9\nPoor,2\nGood,7\nAverage,1\n")
    assert predict(model("x: number", "x > 1"), path).rows == 4


@pytest.mark.parametrize(
    ("name", "last", "seconds"),
    [("x", "27:00:00", 97_200), ("x", '"1 day, 0:00:01"', 86_401), ("call duration", "2:00:00", 7_200)],
)
def test_durations_that_start_like_times_of_day(tmp_path, name, last, seconds):
    rows = "".join(f"{n // 60}:{n % 60:02}:00,{n % 7},ok\n" for n in range(80))
    path = write(tmp_path, f"{name},z,state\n{rows}{last},1,ill\n")
    typed, table = train(path)
    assert (typed.time, typed.feature_named[name].unit) == (None, "s")
    assert table.columns[name][-2:].tolist() == [79 * 60, seconds]
    assert train(path, f'time "{name}"')[1].times[-1] == seconds


def test_numbers_of_both_signs_may_sum_to_the_last_by_chance(tmp_path):
    path = write(tmp_path, "x\n" + "3\n-3\n1\n-1\n" * 5 + "4\n-1\n1\n4\n")
    assert predict(model("x: number", "x > 1"), path).rows == 24


def test_gap_codes_and_special_values_belong_to_one_feature(tmp_path):
    path = write(tmp_path, "chol,kids,debt,state\n0,0,-7,a\n150,2,30,b\n")
    features = (
        "chol: integer 99..400 missing {0}; kids: integer; debt: integer 0..99 special {-7}; x = debt + kids"
    )
    _, table = train(path, f"features {{ {features} }}")
    assert list(map(plain, table.columns.values())) == [[None, 150], [0, 2], [-7, 30], [None, 32]]


def test_a_file_of_many_blocks_keeps_its_text_where_that_is_wanted(tmp_path):
    path = write(tmp_path, "x,code,state\r\n" + '1.5,007,ok\r\nNA,7,"ill"\r\n2.5000000,7.0,ok\r\n' * 220_000)
    assert path.stat().st_size > 2**23
    table = predict(model("x, code: number", "x > 1 and code > 1"), path, extra=["code"])
    assert plain(table.columns["x"][-3:]) == [1.5, None, 2.5]
    assert (set(table.columns["code"]), table.extra["code"][-3:].tolist()) == ({7}, ["007", "7", "7.0"])
