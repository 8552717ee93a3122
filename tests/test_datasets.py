import io
import tarfile
import zipfile

import pytest

from handid.errors import InvalidRequest, TooLarge
from handid.evaluation import datasets, files
from handid.evaluation.files import Files


def labels(names, **options):
    return [(one.identity, one.session) for one in datasets.load(Files(names, bytes), **options).entries]


def test_folders_with_a_wrapper_and_stray_files(tmp_path):
    for name in (
        "set/b/s2_1.JPG",
        "set/b/s1_10.png",
        "set/b/s1_9.png",
        "set/a/day 1/x.jpg",
        "set/a/._x.jpg",
        "set/a/Thumbs.db",
        "__MACOSX/a/x.jpg",
        ".DS_Store",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = [(one.identity, one.name.rpartition("/")[2]) for one in datasets.load(files.in_folder(tmp_path)).entries]
    assert found == [("a", "x.jpg"), ("b", "s1_9.png"), ("b", "s1_10.png"), ("b", "s2_1.JPG")]


@pytest.mark.parametrize(
    ("pattern", "names", "expected"),
    [
        ("tongji", ["ROI/session1/00010.bmp", "ROI/session2/00011.bmp"], [("001", "1"), ("002", "2")]),
        ("iitd", ["Left Hand/001_1.JPG", "Segmented/Right/001_2.bmp"], [("001-left", ""), ("001-right", "")]),
        ("casia", ["0001/0001_m_l_01.jpg", "0001_m_r_01.jpg"], [("0001-l", ""), ("0001-r", "")]),
        (
            "polyu-fkp",
            ["001_left index/06ROI.jpg", "001_left index/07ROI.jpg"],
            [("001_left index", "1"), ("001_left index", "2")],
        ),
        ("{identity}_d{session}_*.png", ["a_b_d2_7.png", "notes.png"], [("a_b", "2")]),
    ],
)
def test_patterns(pattern, names, expected):
    assert labels(names, pattern=pattern) == expected


@pytest.mark.parametrize(
    "text",
    [
        "image,identity\nx/a.png,007\nx/b.png,Zoë\n",
        "\ufeffFile name;Subject ID;\r\n;;\r\nx\\a.png;007;\r\n\r\n./x/b.png; Zoe\u0308 ;\r\n",
        'sep=\t\nOur hands, May\n\nid\tpath\n"007"\t"x/a.png"\nZoë\tx/b.png',
    ],
)
def test_manifests_as_spreadsheets_save_them(text):
    assert labels(["x/a.png", "x/b.png"], manifest=text.encode()) == [("007", ""), ("Zoë", "")]


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ("image,identity\na.png,Zoë".encode("cp1252"), "CSV UTF-8"),
        (b"a.png,1", "header row"),
        (b"image,identity\na.png,", "Line 2"),
        (b"image,identity\na.png,Smith, J", "more cells"),
        (b"image,identity\n../a.png,1", "no image of the data set"),
        (b"image,identity\na.png,1\na.png,2", "second identity"),
    ],
)
def test_doubtful_manifests_name_the_cause(manifest, cause):
    with pytest.raises(InvalidRequest, match=cause):
        labels(["a.png"], manifest=manifest)


def zipped(contents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return buffer


@pytest.mark.parametrize("name", ["../a.png", "/etc/a.png", "a/../../b.png", "..\\a.png", "C:\\a.png"])
def test_archives_may_not_escape(name):
    with pytest.raises(InvalidRequest, match="inside its own folder"):
        list(files.in_archive(zipped({name: b""})))


def test_tar_archives_and_their_links():
    buffer, link, plain = io.BytesIO(), tarfile.TarInfo("a/link.png"), tarfile.TarInfo("./a/1.png")
    link.type, link.linkname, plain.size = tarfile.SYMTYPE, "elsewhere", 3
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(plain, io.BytesIO(b"abc"))
        archive.addfile(link)
    members = files.in_archive(buffer)
    assert next(members) == ("a/1.png", b"abc")
    with pytest.raises(InvalidRequest, match="link"):
        next(members)


def test_a_bomb_is_refused():
    with pytest.raises(TooLarge):
        list(files.in_archive(zipped({"a/1.png": bytes(161 << 20)})))
