import csv
import io
import json
import shutil

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbraid.data.labels.matching import FileFinder, Matcher
from unbraid.data.labels.tables import read_table
from unbraid.errors import UnbraidError

IMAGES = ["x/1.jpg", "x/b é.jpg", "y/3.jpg"]
CLEAN = "file,label\nx/1.jpg,007\nx/b é.jpg,7\ny/3.jpg,NA\n"
EXPECTED = dict(zip(IMAGES, [("007",), ("7",), ("NA",)], strict=True))


def read(text, columns=(), images=IMAGES, title="t.csv"):
    raw = text if isinstance(text, bytes) else text.encode()
    return read_table(raw, title, Matcher(FileFinder(images)), columns)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n,,,\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("x/", "C:\\photos\\x\\").replace("y/", "./y/"),
        CLEAN.replace("x/", "").replace(".jpg", ""),
        CLEAN.replace(".jpg", ".JPG").replace("file,label", "FILE,Label"),
        CLEAN.partition("\n")[2],
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace(",", ";").encode("cp1252"),
        "# Labelled in May, by size\n"
        + CLEAN.replace("y/", "# doubtful, see x/1.jpg\n#x/1.jpg,9\ny/"),
        "# " + CLEAN,
        "# file names, then labels, as of May\n// draft, two\n" + CLEAN.partition("\n")[2],
        "#,file,label\n#1,x/1.jpg,007\n#2,x/b é.jpg,7\n#3,y/3.jpg,NA\n",
        "file,007,7,NA\nx/1.jpg,1,0,0\nx/b é.jpg, 0, 1.0, 0\ny/3.jpg,0,,TRUE\n",
        "My labels, May\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + "y/3.jpg,NA\n",
        ",class,id\n0,007,1\n1,7,b é\n3,NA,3\n",
    ],
)
def test_every_spelling_gives_the_same_labels(text):
    table = read(text)
    assert (table.values, table.orphans) == (EXPECTED, [])


@pytest.mark.parametrize("value", ["5 €", "猫", "łódź"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_unicode_is_never_taken_for_a_windows_code_page(value, encoding):
    text = "file,label\n" + f"x/1.jpg,{value}\n" * 20
    assert read(text.encode(encoding)).values == {"x/1.jpg": (value,)}


def test_workbooks_and_json():
    rows = list(zip(IMAGES, ["007", 7, "NA"], strict=True))
    book = openpyxl.Workbook()
    book.active.append(["Notes", "on the next sheet"])
    sheet = book.create_sheet()
    for row in [("file", "label"), *rows]:
        sheet.append(row)
    book.save(stream := io.BytesIO())
    records = [{"file_name": name, "label": label, "box": {"x": 1}} for name, label in rows]
    for title, content in [
        ("t.xlsx", stream.getvalue()),
        ("t.jsonl", "\r\n".join(map(json.dumps, records)) + "\n\n"),
        ("t.json", json.dumps(records)),
        ("t.json", json.dumps(dict(rows))),
        ("t.json", json.dumps({"labels": rows})),
    ]:
        assert read(content, title=title).values == EXPECTED, content
        with pytest.raises(UnbraidError, match=f"Cannot read {title}"):
            read(content[:40], title=title)


NUMBERED = ["1.png", "2.png", "3.png"]


@pytest.mark.parametrize("header", ["id,image", "index,id", "row,specimen", ",id", "id,Photo No."])
def test_the_header_tells_row_numbers_from_file_numbers(header):
    table = read(f"{header},label\n1,3,dog\n2,1,cat\n3,2,cat\n", images=NUMBERED)
    assert table.values == {"3.png": ("dog",), "1.png": ("cat",), "2.png": ("cat",)}
    assert table.file_column == header.partition(",")[2]


@pytest.mark.parametrize("header", ["id,specimen,label\n", "file,image,label\n", ""])
def test_two_columns_that_could_name_the_images_are_a_question(header):
    with pytest.raises(UnbraidError, match=r"Which column of t\.csv names the images"):
        read(f"{header}1,3,dog\n2,1,cat\n3,2,cat\n", images=NUMBERED)
    same = read(f"{header}1,1,dog\n2,2,cat\n", ["label" if header else "3"], images=NUMBERED)
    assert same.values["1.png"] == ("dog",)


def test_file_numbers_as_a_spreadsheet_saves_them():
    table = read("id,image,label\n1,3.0,dog\n2,1,cat\n", images=["001.png", "002.png", "003.png"])
    assert table.values == {"003.png": ("dog",), "001.png": ("cat",)}
    assert read("001 2\n002 1\n", images=["001.png", "002.png"]).values["001.png"] == ("2",)
    with pytest.raises(UnbraidError, match="name others, such as 71"):
        read("id,image,label\n1,71,dog\n2,72,cat\n", images=NUMBERED)


def test_a_count_above_the_header_is_no_image():
    table = read("2\nBald Male\n1.png -1 1\n2.png 1 -1\n", ["Male"], NUMBERED)
    assert table.values == {"1.png": ("1",), "2.png": ("-1",)}


def test_a_merged_cell_labels_each_of_its_rows():
    book = openpyxl.Workbook()
    for row in [("file", "label"), ("1.png", "cat"), ("2.png",), ("3.png", "dog")]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(stream := io.BytesIO())
    assert read(stream.getvalue(), images=NUMBERED, title="t.xlsx").values["2.png"] == ("cat",)


def test_a_comment_is_a_header_only_if_it_names_the_columns():
    text = "#Image BREED FAMILY\n#BREED: the class number\n1 5 1\n2 6 1\n"
    assert read(text, ["breed"], NUMBERED).values == {"1.png": ("5",), "2.png": ("6",)}
    with pytest.raises(UnbraidError, match="It has: BREED, FAMILY"):
        read(text, images=NUMBERED)
    assert read("#1.png,#f00\n", images=["#1.png"]).values == {"#1.png": ("#f00",)}


def test_attributes_are_not_one_hot():
    with pytest.raises(UnbraidError, match="It has: hat, smile"):
        read("file,hat,smile\nx/1.jpg,1,1\nx/b é.jpg,0,1\ny/3.jpg,0,0\n")


def test_a_title_above_a_table_without_a_header():
    assert read("My labels, May\nx/1.jpg,007\n").values == {"x/1.jpg": ("007",)}


def test_a_header_with_no_name_over_the_files():
    assert read(CLEAN.replace("file,", ","), ["label"]).values == EXPECTED


def test_poses_never_default_to_the_label_column(make, load):
    data = make("a.png")
    (data / "t.csv").write_text("file,label,yaw\na.png,cat,10\n")
    with pytest.raises(UnbraidError, match="It has: label, yaw"):
        load(data, poses="t.csv")


@pytest.mark.parametrize("value", ["big\xa0cat", "big  cat\0", '"big\ncat"'])
def test_values_that_look_alike_are_equal(value):
    assert read(f"file,label\nx/1.jpg,{value}\n").values == {"x/1.jpg": ("big cat",)}


def test_choosing_columns():
    text = "path;Colour;size\nx/1.jpg;red, dark;1,5\n"
    assert read(text, ["SIZE", "colour"]).values == {"x/1.jpg": ("1,5", "red, dark")}
    with pytest.raises(UnbraidError, match="It has: Colour, size"):
        read(text)
    with pytest.raises(UnbraidError, match="nearest are 'Colour'"):
        read(text, ["color"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "y/3.jpg,cat\n", "1 of the images: y/3.jpg is both 'NA' and, on line 5, 'cat'"),
        (CLEAN.replace(",7", ",red, dark"), "line 3.*quotes"),
        (CLEAN.replace(",7", ',"7'), "close every quote"),
        (b"file,label\n\x81\xff", "CSV UTF-8"),
        ("file,label\nother.jpg,cat\n", "no value for any image"),
        ("", "not a table"),
    ],
)
def test_ambiguous_tables_say_why(text, message):
    with pytest.raises(UnbraidError, match=message):
        read(text)


def test_a_name_must_mean_one_image():
    with pytest.raises(UnbraidError, match=r"could be a/1\.jpg or b/1\.jpg"):
        read("1.jpg,cat\n", images=["a/1.jpg", "b/1.jpg"])
    assert read(CLEAN + "y/1.jpg,cat\n").orphans == ["y/1.jpg"]


def test_gaps_are_reported_with_a_count_and_an_example(make, load, labels_of):
    data = make("a.png", "b.png", "c.png", "d.png")
    (data / "t.csv").write_text("file,label\ngone.png,x\na.png,007\nb.png,7\nc.png,\n")
    opened = load(data, labels="t.csv")
    assert labels_of(opened.train) == {"a.png": "007", "b.png": "7"}
    assert "Rows of t.csv without an image: 1, such as gone.png." in opened.notes
    assert any("2, such as c.png" in note for note in opened.notes)
    assert [name for name, _ in opened.skipped] == ["c.png", "d.png"]


def test_tables_are_found_here_then_in_the_data(make, load, tmp_path, monkeypatch):
    data = make("a.png", "b.png")
    (data / "t.csv").write_text("file,kind,yaw,pitch\na.png,p,1,2\nb.png,q,1,3\n")
    archive = shutil.make_archive(tmp_path / "a", "zip", tmp_path, "data")
    images = load(archive, labels="t.csv:kind", poses="t.csv:yaw,pitch").train
    assert (images.classes, images.poses.tolist()) == (("p", "q"), ["1,2", "1,3"])
    (tmp_path / "t.csv").write_text("file,kind\na.png,r\nb.png,s\n")
    monkeypatch.chdir(tmp_path)
    assert load(data, labels="t.csv:kind").train.classes == ("r", "s")
    with pytest.raises(UnbraidError, match="no such table"):
        load(data, labels="typo.csv:kind")


label = (
    st.text("aZ07é猫 ,;\t\"'|=", min_size=1).map(lambda text: " ".join(text.split())).filter(bool)
)


@given(st.lists(label, min_size=3, max_size=3), st.sampled_from(",;\t"), st.booleans())
def test_what_csv_writes_comes_back(labels, delimiter, flipped):
    stream = io.StringIO()
    rows = [("file", "label"), *zip(IMAGES, labels, strict=True)]
    csv.writer(stream, delimiter=delimiter).writerows(row[::-1] if flipped else row for row in rows)
    assert read(stream.getvalue()).values == {name: (value,) for name, value in rows[1:]}


@given(st.binary() | st.lists(st.sampled_from([*IMAGES, *',;\t"\n\0 1', "label"])).map("".join))
def test_any_bytes_give_labels_or_a_message(text):
    try:
        assert set(read(text).values) <= set(IMAGES)
    except UnbraidError as error:
        assert "t.csv" in str(error)
