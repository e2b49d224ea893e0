from pathlib import Path

import pytest

from ovtorch import IRError
from ovtorch.train.datasets.tables import read_table


@pytest.fixture
def read(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("1.png", "2.JPG"):
        (tmp_path / "images" / name).touch()

    def run(text, *columns, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "table.csv", columns)

    return run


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
        ",file,x,y\n0,1.png,0.5,1\n1,2.JPG,-1.25,2\n",
        "id,x,y\n1,0.5,1\n2,-1.25,2\n",
        "file,x,y\nC:\\old\\images\\1.png,0.5,1\n/old/images/2.JPG,-1.25,2\n",
    ],
)
def test_tables_as_people_save_them(read, text):
    listing = read(text)
    assert [Path(path).name for path in listing.inputs[0]] == ["1.png", "2.JPG"]
    assert listing.targets.tolist() == [[0.5, 1], [-1.25, 2]]


def test_an_accent_matches_however_it_is_stored(read, tmp_path):
    (image := tmp_path / "cafe\u0301.png").touch()
    assert read("caf\xe9.png,1").inputs == [[str(image)]]


def test_a_column_of_words_holds_classes(read):
    listing = read("file,kind\n1.png,cat\n2.JPG,sea lion")
    assert (listing.kind, listing.targets) == ("classes", ["cat", "sea lion"])


def test_columns_can_be_chosen_and_unlisted_images_are_named(read):
    listing = read("file,note,x,y\n1.png,blurred,1,2", "Y", "x")
    assert listing.targets.tolist() == [[2, 1]]
    assert "2.JPG" in listing.remarks[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,x,y\n1.png,1,2\n2.JPG,3", "line 3: '2.JPG' has no target in 'y'"),
        ("file,x\n1.png,N/A\n2.JPG,3", "line 2: '1.png' has no target"),
        ("file,x\n3.png,1\n2.JPG,3", "line 2: there is no image '3.png'"),
        ("file,x\n1.png,1\n,3", "line 3: there is no image ''"),
        ("file,x,y\n1.png,1,2\n2.JPG,3,4o", "line 3: '4o' in 'y' is no number"),
        ("file,x\n1.png,12 kg\n2.JPG,13 kg", "line 2: '12 kg' in 'x' is no number"),
        ('file,x\n1.png,"1,234"', "decimals or thousands"),
        ("file;x;y\n1.png;0,5;1.234", "decimals or thousands"),
        ("file,x\n1.png,0,5", "line 2 has more cells"),
        ("file\n1.png", "no targets"),
        ("a,b\nc,d", "no column names images"),
        ("", "no column names images"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(IRError, match=f"table.csv.*{message}"):
        read(text)


def test_another_encoding_is_named(read):
    with pytest.raises(IRError, match="Save it as 'CSV UTF-8'"):
        read("file,x\n1.png,1", encoding="utf-16")
