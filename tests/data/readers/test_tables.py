from pathlib import Path

import pytest

from ovtorch import IRError
from ovtorch.data.readers import image_index
from tests.data.readers.samples import examples, read, write


@pytest.fixture
def table(tmp_path):
    return lambda text, name="table.csv": write(tmp_path, "images/1.png images/2.JPG", {name: text}) / name


@pytest.mark.parametrize(
    "text",
    [
        "file,x,y\nimages/1.png,0.5,1\nimages/2.JPG,-1.25,2",
        "\ufefffile,x,y\r\n1.png,0.5,1\r\n2.jpg,-1.25,2\r\n",
        "1.png,0.5,1\n2.JPG,-1.25,2\n",
        "sep=;\nfile;x;y\n1.png;0,5;1\n2.JPG;-1,25;2\n",
        'file,x,y\n"1.png","0,5","1"\n"2.JPG","-1,25","2"\n',
        "x\ty\tfile\n5e-1\t1\timages\\1.png\n\u22121.25\t2\timages\\2.JPG\n",
        "Landmarks, June\n\nfile , x , y,\n 1.png , 0.5 , 1,\n,,,\nfile , x , y,\n2.JPG, -1.25, 2,\n\n",
        "# made by hand\nfile,x,y\n1.png,0.5,1\n# and then\n2.JPG,-1.25,2",
        ",file,x,y\n0,1.png,0.5,1\n1,2.JPG,-1.25,2\n",
        "id,file,x,y\n2,1.png,0.5,1\n1,2.JPG,-1.25,2\n",
        "id,x,y\n1.0,0.5\0,1\n2.0,-1.25,2\n",
        "id,x,y\n1,0.5,1\n2,-1.25,2\n",
        ",image_id,x,y\n2,1,0.5,1\n1,2,-1.25,2\n",
        "file,x,y\nC:\\old\\images\\1.png,0.5,1\n/home/dev/images/2.JPG,-1.25,2\n",
    ],
)
def test_tables_as_people_save_them(table, text):
    part = read(table(text))["all"]
    assert [Path(path).name for path in part.inputs[0]] == ["1.png", "2.JPG"]
    assert [(column.kind, column.numbers().tolist()) for column in part.targets] == [
        ("numbers", [0.5, -1.25]),
        ("numbers", [1, 2]),
    ]


def test_an_accent_matches_however_it_is_stored(tmp_path):
    write(tmp_path, "cafe\u0301.png", {"t.csv": "caf\xe9.png,1"})
    assert examples(tmp_path) == {"all": ["cafe\u0301.png 1"]}


def test_paths_may_be_absolute_and_the_table_relative(table, tmp_path, monkeypatch):
    table(f"{tmp_path}/images/1.png,1\n./images/2.JPG,2")
    monkeypatch.chdir(tmp_path)
    part = read(Path("table.csv"))["all"]
    assert ([Path(path) for path in part.inputs[0]], part.remarks) == ([Path("images/1.png"), Path("images/2.JPG")], ())


def test_a_class_may_start_with_a_hash(table):
    (column,) = read(table("kind,file\n#1,1.png\n# sea lion,2.JPG"))["all"].targets
    assert (column.name, column.kind, column.names()) == ("kind", "names", ["#1", "# sea lion"])


def test_columns_can_be_chosen_and_unlisted_images_are_named(table):
    part = read(table('file,note,x,y\n1.png,"blurred,\nand dark",1,2'), "Y", "x")["all"]
    assert [column.numbers().tolist() for column in part.targets] == [[2], [1]]
    assert "2.JPG" in part.remarks[0]


@pytest.mark.parametrize("name", ["gt.txt", "labels.txt"])
@pytest.mark.parametrize("texts", [["007", "1e5"], ["NA", "a  b, c;"], ['"quoted', 'so"'], ["2", "1"]])
def test_texts_stay_as_they_were_typed(table, name, texts):
    (column,) = read(table("images/1.png\t{}\nimages/2.JPG\t{}\n".format(*texts), name).parent)["all"].targets
    assert column.texts() == texts


def test_quotes_that_a_spreadsheet_added_are_no_text(table):
    (column,) = read(table('1.png\t"a ""b"""\n"2.JPG"\t"007"', "gt.txt"))["all"].targets
    assert column.texts() == ['a "b"', "007"]


@pytest.mark.parametrize(
    "files",
    [
        {"labels.txt": "0\tdog\n1\tcat"},
        {"classes.csv": "id,name\n0,dog\n1,cat"},
        {"sample_submission.csv": "id,label\n0,0\n1,0"},
        {"train.txt": "cat/0.png 0\ndog/1.png 1"},
    ],
)
def test_stray_tables_leave_class_folders_as_they_are(files, tmp_path):
    write(tmp_path, "cat/0.png dog/1.png", files)
    assert examples(tmp_path) == {"all": ["cat/0.png cat", "dog/1.png dog"]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"t.csv": "file,x\nold/1.png,1\nold/2.png,2"}, "line 2: there is no image"),
        ({"gt.txt": "old/1.png\tone\nold/2.png\ttwo"}, "no column names images"),
        ({"labels.txt": "batch1/1.png one\nbatch2/2.png two"}, "tabs between its cells"),
    ],
)
def test_a_table_that_cannot_be_read_does_not_make_classes_of_folders(files, message, tmp_path):
    with pytest.raises(IRError, match=message):
        read(write(tmp_path, "batch1/1.png batch2/2.png", files))


def test_a_column_of_masks(tmp_path):
    write(tmp_path, "a/1.png b/1.png", {"t.csv": "mask,image\nb/1.png,a/1.png"})
    assert examples(tmp_path / "t.csv") == {"all": ["a/1.png b/1.png"]}
    assert read(tmp_path / "t.csv")["all"].targets[0].kind == "masks"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,x,y\n1.png,1,2\n2.JPG,3", "line 3: there is no target in 'y'"),
        ("file,x\n1.png,N/A\n2.JPG,3", "line 2: there is no target in 'x', only 'N/A'"),
        ("file,x,y\n1.png,1,2\n2.JPG,3,4o", "line 3: '4o' in 'y' is no number"),
        ("file,x\n1.png,12 kg\n2.JPG,13 kg", "line 2: '12 kg' in 'x' is no number"),
        ("file,x\n1.png,1_000", "line 2: '1_000' in 'x' is no number"),
        ('file,x\n1.png,"1,234"', "line 2: '1,234' could have decimals or thousands"),
        ("file;x;y\n1.png;0,5;1.234", "line 2: '1.234' could have decimals or thousands"),
        ("file;x\n1.png;987\n2.JPG;1.234", "line 3: '1.234' could have decimals or thousands"),
    ],
)
def test_a_faulty_cell_is_named_once_it_is_needed(table, text, message):
    column = read(table(text))["all"].targets[-1]
    assert column.kind == "numbers"
    with pytest.raises(IRError, match=f"table.csv', {message}"):
        column.numbers()


def test_a_missing_class_is_named(table):
    with pytest.raises(IRError, match="line 4: there is no target in 'kind'"):
        read(table("file,kind\n1.png,cat\n\n2.JPG,"))["all"].targets[0].names()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,x\n3.png,1\n2.JPG,3", "line 2: there is no image '3.png'"),
        ("7,cat\n2,dog", "line 1: there is no image '7'"),
        ("file,x\n1.png,1\n,3", "line 3: there is no image ''"),
        ("n,file,x\n1,7.png,a\n2,8.png,b", "line 2: there is no image '7.png'"),
        (",image_id,x\n1,7,a\n2,8,b", "no column names images"),
        ("n,image_id,x\n1,7,a\n2,8,b", "line 2: there is no image '7'"),
        ("1,2,a\n2,1,b", "could each name the images"),
        ("file,x\n1.png,0,5", "line 2 has more cells"),
        ('file,x\n1.png,"cat\n2.JPG,dog\n', "line 2: a quote isn't closed"),
        ('file,x\n1.png,"cat\n2.JPG,dog"\n', "line 2: a quote isn't closed"),
        ('file,x\n1.png,cat\n2.JPG,"dog', "line 3: a quote isn't closed"),
        ("file,x\n1.png,1\n2.JPG,1\nimages/1.png,2", "line 4: 'images/1.png' is also in line 2.*boxes.*detection"),
        ("file,x,split\n1.png,1,train\n1.png,1,val", "in two splits, train and validation"),
        ("file,x,split\n1.png,1,train\n2.JPG,1,", "line 3: '' in 'split' is no split"),
        ('file,x\n1.png,"[[1, 2, 3, 4]]"', "line 2 holds a list of boxes.*detection"),
        ("file,x,x\n1.png,1,2", "two targets named 'x'"),
        ("file\n1.png", "no targets"),
        ("a,b\nc,d", "no column names images"),
        ("", "no column names images"),
    ],
)
def test_faults_are_named(table, text, message):
    with pytest.raises(IRError, match=f"table.csv.*{message}"):
        read(table(text))


def test_another_encoding_is_named(table):
    (path := table("")).write_text("file,x\n1.png,1", "utf-16")
    with pytest.raises(IRError, match="Save it as 'CSV UTF-8'"):
        read(path)


@pytest.mark.parametrize(
    "files",
    [
        {"t.csv": "file,x,y,Split\n3.png,5,6,Testing\n1.png,1,2,train\n2.png,3,4,dev"},
        {"t.csv": "file,x,y\ntrain/1.png,1,2\nval/2.png,3,4\ntest/3.png,5,6"},
        {"train.csv": "file,x,y\n1.png,1,2", "valid.csv": "Y,id,X\n4,2,3", "test.csv": "file,x,y\n3.png,5,6"},
        {"train/t.csv": "1.png,1,2", "val/t.csv": "2.png,3,4", "test/t.csv": "3.png,5,6"},
        {"gt_train.txt": "1.png\t1\t2", "gt_val.txt": "2.png\t3\t4", "gt_test.txt": "3.png\t5\t6"},
    ],
)
def test_tables_in_parts(files, tmp_path):
    assert list(examples(write(tmp_path, "train/1.png val/2.png test/3.png", files)).items()) == [
        ("train", ["train/1.png 1 2"]),
        ("validation", ["val/2.png 3 4"]),
        ("test", ["test/3.png 5 6"]),
    ]


def test_a_name_is_looked_for_in_the_folder_of_its_split(tmp_path):
    write(tmp_path, "train/1.png test/1.png", {"train.csv": "1.png,a", "test.csv": "1.png,b"})
    assert examples(tmp_path) == {"train": ["train/1.png a"], "test": ["test/1.png b"]}


@pytest.mark.parametrize("test", ["file\n2.png", "file,x,y\n2.png,,", "file,x\n2.png,1", "file\nabsent.png"])
def test_a_test_table_without_targets_is_left_out(test, tmp_path):
    parts = read(write(tmp_path, "1.png 2.png", {"train.csv": "file,x,y\n1.png,1,2", "test.csv": test}))
    assert list(parts) == ["train"]
    assert any("the test part" in remark for remark in parts["train"].remarks)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"val.csv": "file,y\n2.png,1"}, "targets 'x', but the validation part .* targets 'y'"),
        ({"val.csv": "file,x\n1.png,1"}, "1.png' is in two splits, train and validation"),
        ({"val.csv": "file,x\nabsent.png,1"}, "val.csv', line 2: there is no image"),
    ],
)
def test_parts_must_agree(files, message, tmp_path):
    with pytest.raises(IRError, match=message):
        read(write(tmp_path, "1.png 2.png", {"train.csv": "file,x\n1.png,1"} | files))


def test_a_missing_image_is_not_taken_from_another_split(tmp_path):
    write(tmp_path, "train/a/1.png train/a/2.png", {"t.csv": "train/a/1.png,1\ntest/a/2.png,2"})
    with pytest.raises(IRError, match=r"line 2: there is no image 'test/a/2\.png'"):
        read(tmp_path)


def test_stale_folders_take_linear_work(tmp_path, monkeypatch):
    calls, folded = [], image_index.folded
    monkeypatch.setattr(image_index, "folded", lambda name: calls.append(name) or folded(name))
    work = []
    for count in (200, 400):
        paths = [f"{index}/frames/1.png" for index in range(count)]
        root = write(tmp_path / str(count), " ".join(paths), {"t.csv": "".join(f"/old/{path},a\n" for path in paths)})
        assert examples(root) == {"all": [f"{path} a" for path in paths]}
        work.append(len(calls) - sum(work))
    assert work[1] <= 2 * work[0]
