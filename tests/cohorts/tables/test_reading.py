"""Tables as people save them."""

from datetime import datetime

import openpyxl
import pytest

from adtune.cohorts.matching.collection import collect
from adtune.cohorts.matching.selection import Selection
from adtune.cohorts.tables import reading
from adtune.cohorts.tables.subject_ids import subject_key
from adtune.errors import InputError

CLEAN = "subject,diagnosis,path,age,sex,site\n007,NC,s/a.nii,71.5,F,Zürich\n008,AD,s/b.nii,80,M,Köln\n"
EXPECTED = [("007", "NC", "a.nii", 71.5, "F", "Zürich"), ("008", "AD", "b.nii", 80, "M", "Köln")]


def facts(table, **options):
    scans = collect([table], None, Selection(**options)).scans
    return [(s.subject, s.diagnosis, s.source.rpartition("/s/")[2], s.age, s.sex, s.site) for s in scans]


def diagnoses(write, cells, header="diagnosis", **options):
    rows = "".join(f"s{number:02},{label},{number}.nii\n" for number, label in enumerate(cells))
    collection = collect([write("t.csv", f"rid,{header},path\n{rows}")], None, Selection(**options))
    return [scan.diagnosis for scan in collection.scans], collection.skipped


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("71.5", "71,5").encode(),
        CLEAN.replace(",", "   ").encode(),
        CLEAN.replace(",", " , ").encode(),
        CLEAN.replace("s/", "s\\").encode(),
        CLEAN.replace("NC", "healthy")
        .replace("AD", "Alzheimer's disease")
        .replace(",F,", ",female,")
        .encode(),
        CLEAN.replace("subject,diagnosis", "Subject ID,DX").encode(),
        CLEAN.replace("71.5", "7.15E+01").replace("NC", "N.C.").replace(",M,", ",\uff2d,").encode(),
        (CLEAN + "Total,,,151.5,,\n,,,years,,\n").encode(),
        ("Our cohort, by site\n\n" + CLEAN.replace("\n", "\n,,,,,\n")).encode(),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    assert facts(tmp_path / "t.csv") == EXPECTED


def test_a_workbook_with_a_title_and_a_sheet_of_notes(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (
        ["Cohort"],
        [],
        ["ID", "Group", "File", "Age", "Date"],
        [7, "cn", "s/a.nii", 71.5, datetime(2020, 2, 1)],
    ):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    (scan,) = collect([tmp_path / "t.xlsx"]).scans
    assert (scan.subject, scan.diagnosis, scan.age, scan.visit) == ("7", "NC", 71.5, "2020-02-01")


def test_labels_in_their_usual_spellings(write):
    labels = ["EMCI", "lmci", "Dementia", "NL", "Control", "MCI to Dementia", "Dementia to MCI"]
    assert diagnoses(write, labels)[0] == ["MCI", "MCI", "AD", "NC", "NC", "AD", "MCI"]


def test_unclear_labels_are_left_out_and_counted(write):
    found, skipped = diagnoses(write, ["AD", "SMC", "Patient", "", "n/a", "AD?", "non-AD"])
    assert found == ["AD"]
    assert len(skipped) == 6
    assert "'SMC'" in skipped[0].reason


def test_a_mapping_adds_and_removes_labels(write):
    assert diagnoses(write, ["SMC", "EMCI", "0.0"], labels={"smc": "NC", "EMCI": "none", "0": "AD"})[0] == [
        "NC",
        "AD",
    ]


def test_numbers_need_a_known_coding(write):
    assert diagnoses(write, ["1", "2", "3", "-4"], "DXCURREN")[0] == ["NC", "MCI", "AD"]
    assert diagnoses(write, "179248356", "DXCHANGE")[0] == ["NC"] * 3 + ["MCI"] * 3 + ["AD"] * 3
    with pytest.raises(InputError, match=r"code 1 has no known meaning.*--label 1=AD"):
        diagnoses(write, ["1", "2"])


def test_columns_can_be_named(write):
    table = write("t.csv", CLEAN.replace("subject,diagnosis", "Kürzel,Befund"))
    assert facts(table, columns={"subject": "kürzel", "diagnosis": "Befund"}) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("subject,diagnosis,path\n", "no rows"),
        ("name,diagnosis,path\na,AD,a.nii", "--column subject=HEADER"),
        ("subject,path\na,a.nii", "no diagnosis column"),
        ("subject,dx,DX,path\na,AD,NC,a.nii", "two diagnosis columns"),
        ("subject,dx,path\na,AD,Coreg,_Avg.nii", "row 2: it has 4 cells"),
        ("subject age dx path\na AD a.nii", "row 2: it has 3 cells"),
        ('subject,dx,path\na,AD,"a.nii\nb,NC,b.nii\n', "quotation marks"),
        ("subject,dx,path,age\na,AD,a.nii,old", "row 2: the age 'old'"),
        ("subject,dx,path,date\na,AD,a.nii,01/02/2020", "day or its month first"),
        ("subject,dx,path,date\na,AD,a.nii,2020", "not a whole date"),
        ("subject,dx,path\n7,AD,a.nii\n007,NC,b.nii", "too alike"),
        ("subject,dx,path\na,AD,a.nii\na,NC,b.nii", "no visit or date puts them in order"),
        ("subject,dx,path,split\nS1,AD,a.nii,train\ns1,AD,b.nii,test", "both sides of the test line"),
        ("subject,dx,path,split\na,AD,a.nii,later", "split 'later' is unknown"),
    ],
)
def test_a_fault_is_named(write, text, message):
    with pytest.raises(InputError, match=message):
        collect([write("t.csv", text)])


def test_a_table_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(reading, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="more than 2 rows"):
        collect([write("t.csv", CLEAN)])


@pytest.mark.parametrize(
    "dates",
    [
        ("2020-03-01", "2020-02-13"),
        ("43891", "43874"),
        ("3/1/2020", "2/13/2020"),
        ("1/3/20", "13/2/20"),
        ("1 Mar 2020", "Feb 13, 2020"),
    ],
)
def test_a_column_of_dates_settles_its_own_order(write, dates):
    table = write("t.csv", "subject;dx;path;date\na;AD;a.nii;{}\na;MCI;b.nii;{}".format(*dates))
    assert [scan.visit for scan in collect([table]).scans] == ["2020-02-13", "2020-03-01"]


def test_spellings_of_one_subject():
    assert len({subject_key(name) for name in ("003_S_1074", "sub-ADNI003S1074", "1074", "003_s_1074 ")}) == 1
    assert subject_key("OAS1_0001") == subject_key("sub-OAS10001")
    assert len({subject_key(name) for name in ("=1+1", "11", "S1", "S01", "1")}) == 5


def test_the_cause_of_a_diagnosis_is_not_read_as_a_conversion(write):
    labels = ["MCI due to AD", "Dementia due to Alzheimer's disease", "did not convert to AD", "NL to MCI"]
    found, skipped = diagnoses(write, labels)
    assert found == ["MCI", "AD", "MCI"]
    assert "did not convert" in skipped[0].reason


def test_a_coding_from_zero_is_not_taken_for_dxsums(write):
    table = write("t.csv", "RID,VISCODE2,diagnosis,path\n1,bl,0,a.nii\n2,bl,1,b.nii\n3,bl,2,c.nii\n")
    with pytest.raises(InputError, match="code 0 has no known meaning"):
        collect([table])
    # Mapping only the code that was named must not leave the others with DXSUM's meanings.
    with pytest.raises(InputError, match="code 1 has no known meaning"):
        collect([table], None, Selection(labels={"0": "NC"}))


def test_where_tells_a_plus_from_a_minus(write):
    table = write("t.csv", "id,dx,path,amyloid\na,AD,s/a.nii,A+\nb,AD,s/b.nii,A-\n")
    assert [row[0] for row in facts(table, where={"amyloid": ["a+"]})] == ["a"]


def test_one_adni_number_at_two_sites_is_not_silently_one_subject(write):
    table = write("t.csv", "id,dx,path\n002_S_0001,AD,a.nii\n003_S_0001,AD,b.nii\n")
    with pytest.raises(InputError, match="too alike"):
        collect([table])


def test_a_workbook_with_a_sheet_for_each_class_is_not_half_read(tmp_path):
    book = openpyxl.Workbook()
    for diagnosis in ("AD", "NC"):
        sheet = book.create_sheet(diagnosis)
        sheet.append(["subject", "diagnosis", "path"])
        sheet.append([f"{diagnosis}1", diagnosis, f"{diagnosis}1.nii"])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="sheets 'AD', 'NC'"):
        collect([tmp_path / "t.xlsx"])


def test_a_stray_cell_in_a_workbooks_far_corner_is_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["subject", "diagnosis", "path"])
    book.active.append(["a", "AD", "a.nii"])
    book.active["XFD1048576"].number_format = "0.0"
    book.save(tmp_path / "t.xlsx")
    assert len(collect([tmp_path / "t.xlsx"]).scans) == 1
    book.active["XFD1048576"] = "x"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="row 1,048,576 and column XFD"):
        collect([tmp_path / "t.xlsx"])
