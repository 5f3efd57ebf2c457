"""The tracer that a scan's own header names."""

import json
import struct
from pathlib import Path

import pytest
from nibabel import ecat

from adtune.cohorts.matching.collection import collect
from adtune.cohorts.matching.selection import Selection

FDG = "FDG -- fluorodeoxyglucose"


def element(group, number, kind, value, *, explicit=True):
    value += b"\0" * (len(value) % 2)
    tag = struct.pack("<HH", group, number)
    if not explicit:
        return tag + struct.pack("<I", len(value)) + value
    return tag + kind + struct.pack("<2xI" if kind in (b"SQ", b"OW") else "<H", len(value)) + value


def write_slice(folder, *, name="", code="", description="", modality="PT", explicit=True):
    """By hand, since SimpleITK writes no sequences."""

    def field(*parts):
        return element(*parts, explicit=explicit)

    def sequence(group, number, content):
        return field(group, number, b"SQ", element(0xFFFE, 0xE000, b"", content, explicit=False))

    def text(group, number, value, kind=b"LO"):
        return field(group, number, kind, (value + " " * (len(value) % 2)).encode())

    pet = b"1.2.840.10008.5.1.4.1.1.128"
    syntax = b"1.2.840.10008.1.2.1" if explicit else b"1.2.840.10008.1.2"
    meta = element(2, 2, b"UI", pet) + element(2, 0x10, b"UI", syntax)
    tracer = text(0x18, 0x31, name) + sequence(0x54, 0x304, text(8, 0x104, code))
    sizes = {2: 1, 0x10: 2, 0x11: 2, 0x100: 16, 0x101: 16, 0x102: 15, 0x103: 0}
    parts = [
        bytes(128) + b"DICM" + element(2, 0, b"UL", struct.pack("<I", len(meta))) + meta,
        field(8, 0x16, b"UI", pet),
        text(8, 0x60, modality, b"CS"),
        sequence(8, 0x1032, text(8, 0x104, "FDG and PiB study")),  # The procedure is not the tracer.
        text(8, 0x103E, description),
        *(field(0x28, number, b"US", struct.pack("<H", size)) for number, size in sizes.items()),
        sequence(0x54, 0x16, tracer),
        field(0x7FE0, 0x10, b"OW", bytes(8)),
    ]
    folder.mkdir(parents=True)
    (folder / "1.dcm").write_bytes(b"".join(parts))


def taken(table, tracer=None):
    return [Path(scan.source).name for scan in collect([table], None, Selection(tracer=tracer)).scans]


@pytest.mark.parametrize("explicit", [True, False], ids=["explicit", "implicit"])
@pytest.mark.parametrize(
    ("header", "tracer"),
    [
        ({"name": "Florbetapir"}, "AV45"),
        ({"name": "Neuraceq"}, "FBB"),
        ({"code": "Pittsburgh compound B C^11^"}, "PIB"),
        ({"name": FDG, "description": "Brain AV1451"}, "AV1451"),
        ({"modality": "CT"}, "CT"),
        ({"modality": "MR"}, "MRI"),
    ],
    ids=str,
)
def test_a_dicom_series_that_is_not_fdg_is_kept_apart(tmp_path, write, header, tracer, explicit):
    write_slice(tmp_path / "a" / "first", name=FDG, explicit=explicit)
    write_slice(tmp_path / "a" / "second", **header, explicit=explicit)
    write_slice(tmp_path / "b" / "third", name="Solution", modality="OT", explicit=explicit)
    table = write("t.csv", "id,dx\na,AD\nb,NC\n")
    assert taken(table) == ["first", "third"]
    assert taken(table, tracer) == ["second"]


def test_fdg_is_the_weaker_word_between_a_path_and_a_header_and_a_column_settles_it(tmp_path, write):
    write_slice(tmp_path / "a_av45", name=FDG)
    write_slice(tmp_path / "b_fdg", name="Florbetapir")
    write_slice(tmp_path / "c", name="Florbetapir")
    table = write("t.csv", "id,dx,path,tracer\na,AD,a_av45,\nb,AD,b_fdg/1.dcm,\nc,NC,c,FDG\n")
    assert taken(table) == ["c"]
    assert taken(table, "AV45") == ["a_av45", "1.dcm"]


def test_an_ecat_header_and_dcm2niixs_sidecar_name_the_tracer(write):
    header = ecat.EcatHeader()
    header["radiopharmaceutical"] = "PIB"
    write("a.v").write_bytes(header.binaryblock)
    write("b.nii")
    write("b.json", json.dumps({"Radiopharmaceutical": "Pittsburgh compound B"}))
    write("c.nii")
    table = write("t.csv", "id,dx\na,AD\nb,AD\nc,NC\n")
    assert taken(table) == ["c.nii"]
    assert taken(table, "PIB") == ["a.v", "b.nii"]


def test_a_damaged_header_is_left_for_the_reading_to_report(write):
    write("a.v", "nothing")
    write("b/1.dcm").write_bytes(bytes(128) + b"DICM nothing")
    table = write("t.csv", "id,dx,path\na,AD,a.v\nb,AD,b\nc,NC,missing/1.dcm\nd,NC,missing.v\n")
    assert taken(table) == ["a.v", "b", "1.dcm", "missing.v"]


def test_the_city_of_pittsburgh_is_no_tracer(write):
    write("Pittsburgh/a.nii")
    write("Boston/b.nii")
    assert taken(write("t.csv", "id,dx\na,AD\nb,NC\n")) == ["a.nii", "b.nii"]
