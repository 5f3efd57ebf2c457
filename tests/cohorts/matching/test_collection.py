"""Finding scans, and joining them to tables."""

from pathlib import Path

import pytest

from adtune.cohorts.matching.collection import collect
from adtune.cohorts.matching.selection import Selection
from adtune.errors import InputError

UNIFORM = "Coreg, Avg, Std Img and Vox Siz, Uniform Resolution"
# Image id, subject, enrolment group, visit, description and date.
IMAGES = [
    (1, "003_S_1074", "MCI", "bl", UNIFORM, "2007-01-05"),
    (2, "003_S_1074", "MCI", "bl", "Co-registered, Averaged", "2007-01-05"),
    (3, "003_S_1074", "MCI", "bl", f"AV45 {UNIFORM}", "2007-01-09"),
    (4, "003_S_1074", "MCI", "v11", UNIFORM, "2008-02-03"),
    (5, "005_S_0221", "CN", "bl", UNIFORM, "2006-03-04"),
    (6, "005_S_0221", "CN", "m24", UNIFORM, "2008-03-04"),
    (7, "007_S_4000", "SMC", "bl", UNIFORM, "2011-05-06"),
]
DXSUM = """PHASE,RID,VISCODE2,EXAMDATE,DIAGNOSIS,DXCURREN,DXCHANGE
ADNI1,1074,bl,2007-01-01,,2,
ADNI2,1074,m12,2008-01-20,,,5
ADNI1,221,bl,2006-03-01,,2,
ADNI3,221,m60,2011-03-01,3,,
"""


@pytest.fixture
def export(write):
    lines = ['"Image Data ID","Subject","Group","Sex","Age","Visit","Modality","Description","Acq Date"']
    for image, subject, group, visit, description, day in IMAGES:
        year, month, date = map(int, day.split("-"))
        lines.append(f'I{image},{subject},{group},F,70,{visit},PET,"{description}",{month}/{date}/{year}')
        folder = description.replace(" ", "_")
        name = f"ADNI_{subject}_PT_{folder}_Br_20120312161623427_1_S27694_I{image}.nii"
        write(f"ADNI/{subject}/{folder}/{day}_16_16_23.0/I{image}/{name}")
    return write("export.csv", "\n".join(lines))


def by_image(tables, **options):
    scans = collect(tables, None, Selection(**options)).scans
    return {int(Path(scan.source).parent.name[1:]): scan.diagnosis for scan in scans}


def by_name(tables, **options):
    return {
        Path(scan.source).name: scan.diagnosis for scan in collect(tables, None, Selection(**options)).scans
    }


def test_by_default_one_baseline_fdg_scan_a_subject(export, caplog):
    caplog.set_level("INFO")
    assert by_image([export]) == {1: "MCI", 5: "NC"}
    assert "Tracer: FDG, out of FDG (6), AV45 (1)" in caplog.text
    assert "uniform resolution (2)" in caplog.text
    assert len(collect([export]).skipped) == len(IMAGES) - 2


def test_an_enrolment_group_never_labels_a_follow_up(export):
    assert by_image([export], visits="all") == {1: "MCI", 5: "NC"}
    assert by_image([export], visits="all", exclude=["2006-03-04"]) == {1: "MCI"}


def test_the_diagnosis_at_the_visit_wins_and_dates_join_within_the_window(export, write):
    tables = [export, write("dxsum.csv", DXSUM)]
    assert by_image(tables, visits="all") == {1: "MCI", 4: "AD", 5: "MCI"}
    assert by_image(tables, visits="all", max_days=10) == {1: "MCI", 5: "MCI"}


def test_dxsum_alone_joins_by_rid_and_the_folders_dates(export, write):
    scans = collect([write("dxsum.csv", DXSUM)], None, Selection(visits="all")).scans
    assert [(scan.subject, scan.visit, scan.diagnosis, scan.site) for scan in scans] == [
        ("003_S_1074", "bl", "MCI", "003"),
        ("003_S_1074", "m12", "AD", "003"),
        ("005_S_0221", "bl", "MCI", "005"),
    ]


def test_adnimerge_gives_no_baseline_label_to_a_late_first_scan(export, write):
    merge = write(
        "merge.csv",
        "RID,PTID,VISCODE,EXAMDATE,DX.bl,DX,IMAGEUID\n"
        "1074,003_S_1074,bl,2007-01-01,LMCI,,999\n221,005_S_0221,bl,2005-01-01,CN,CN,998\n",
    )
    assert by_image([merge], visits="all") == {1: "MCI"}


def test_where_takes_a_subset_by_any_tables_column(export, write):
    tables = [export, write("dxsum.csv", DXSUM)]
    assert by_image(tables, visits="all", where={"phase": ["ADNI-2"]}) == {4: "AD"}
    assert by_image(tables, where={"Group": ["cn"]}) == {5: "MCI"}
    assert by_image(tables, where={"Description": ["Co-registered, Averaged"]}) == {2: "MCI"}
    with pytest.raises(InputError, match="no row has Group=LMCI"):
        by_image(tables, where={"Group": ["LMCI"]})
    with pytest.raises(InputError, match="no column 'Grop'"):
        by_image(tables, where={"Grop": ["CN"]})


def test_another_tracer_on_request(export):
    assert by_image([export], tracer="florbetapir") == {3: "MCI"}
    with pytest.raises(InputError, match="no PIB scans"):
        by_image([export], tracer="pib")


def test_spms_normalised_copy_is_preferred(export, tmp_path):
    (original,) = tmp_path.rglob("*_I5.nii")
    for prefix in ("w", "sw", "c1"):
        original.with_name(prefix + original.name).touch()
    assert "w" + original.name in by_name([export])


def test_tables_that_disagree_are_refused(export, write):
    other = write("own.csv", "PTID,visit,diagnosis\n005_S_0221,baseline,AD\n")
    with pytest.raises(InputError, match=r"different diagnoses: dxsum.csv row 4 \(2\), own.csv row 2 \(AD\)"):
        collect([export, write("dxsum.csv", DXSUM), other])


def test_bids_sessions(write):
    for name in ("M000_trc-18FFDG_rec-coregiso", "M000_trc-18FFDG", "M000_trc-18FAV45", "M012_trc-18FFDG"):
        write(f"sub-01/ses-{name[:4]}/pet/sub-01_ses-{name}_pet.nii.gz")
    write("sub-01/ses-M000/anat/sub-01_ses-M000_T1w.nii.gz")
    write("derivatives/x/sub-01/ses-M000/pet/sub-01_ses-M000_trc-18FFDG_rec-coregiso_pet.nii.gz")
    table = write(
        "t.tsv", "participant_id\tsession_id\tdiagnosis\nsub-01\tses-M12\tAD\nsub-01\tses-M00\tCN\n"
    )
    assert list(by_name([table], visits="all").items()) == [
        ("sub-01_ses-M000_trc-18FFDG_rec-coregiso_pet.nii.gz", "NC"),
        ("sub-01_ses-M012_trc-18FFDG_pet.nii.gz", "AD"),
    ]


def test_tracers_from_sidecars_are_never_mixed(write):
    for subject, tracer in (("01", "DASB"), ("02", "CIMBI-36")):
        write(f"sub-{subject}/pet/sub-{subject}_pet.nii")
        write(f"sub-{subject}/pet/sub-{subject}_pet.json", f'{{"TracerName": "{tracer}"}}')
    table = write("participants.tsv", "participant_id\tdiagnosis\nsub-01\tAD\nsub-02\tAD\n")
    with pytest.raises(InputError, match="--tracer"):
        collect([table])
    assert list(by_name([table], tracer="cimbi36")) == ["sub-02_pet.nii"]


def test_two_runs_in_one_session_are_listed(write):
    write("sub-01/pet/sub-01_run-1_pet.nii")
    write("sub-01/pet/sub-01_run-2_pet.nii")
    table = write("participants.tsv", "participant_id\tdiagnosis\nsub-01\tAD\n")
    with pytest.raises(InputError, match=r"run-1_pet.nii, .*run-2_pet.nii.*--exclude"):
        collect([table])
    assert list(by_name([table], exclude=["run-2"])) == ["sub-01_run-1_pet.nii"]


def test_caps_gives_the_cropped_version(write):
    start = "subjects/sub-ADNI003S1074/ses-M000/pet_linear/sub-ADNI003S1074_ses-M000_trc-18FFDG"
    for version in (
        "T1w",
        "MNI152NLin2009cSym_res-1x1x1_suvr-pons",
        "MNI152NLin2009cSym_desc-Crop_suvr-pons",
    ):
        write(f"{start}_space-{version}_pet.nii.gz")
    (name,) = by_name([write("t.csv", "PTID,VISCODE,DX\n003_S_1074,bl,CN\n")])
    assert "desc-Crop" in name


def test_files_named_by_subject(write):
    for name in (
        "P1.nii",
        "wP10_fdg.nii.gz",
        "P2/scan.hdr",
        "P2/scan.img",
        "007.nii",
        "99_visit_7.nii",
        "._P1.nii",
    ):
        write(f"scans/{name}")
    table = write("t.csv", "id,dx\np1,AD\nP10,MCI\nP2,NC\n7,AD\nP3,NC\n")
    assert by_name([table]) == {"007.nii": "AD", "P1.nii": "AD", "wP10_fdg.nii.gz": "MCI", "scan.hdr": "NC"}
    reasons = {Path(note.source).name: note.reason for note in collect([table]).skipped}
    assert reasons == {
        "99_visit_7.nii": "its subject is in no table",
        "t.csv row 6 (P3)": "no scan of its subject was found",
    }


def test_a_file_without_a_visit_is_not_guessed_among_several_diagnoses(write):
    write("P1.nii")
    table = write("t.csv", "id,visit,dx\nP1,bl,MCI\nP1,m12,AD\n")
    with pytest.raises(InputError, match="different diagnoses"):
        collect([table])
    assert by_name([table], where={"visit": ["bl"]}) == {"P1.nii": "MCI"}


def test_listed_visits_are_all_kept_in_their_order(write):
    table = write("t.csv", "id,visit,dx,path\nA,v10,AD,c.nii\nA,v2,MCI,b.nii\nA,v1,NC,a.nii\n")
    assert list(by_name([table])) == ["a.nii", "b.nii", "c.nii"]
    assert list(by_name([table], visits="baseline")) == ["a.nii"]


def test_a_folder_that_links_to_itself_is_walked_once(write, tmp_path):
    write("scans/P1.nii")
    (tmp_path / "scans" / "loop").symlink_to(tmp_path)
    assert by_name([write("t.csv", "id,dx\nP1,AD\n")]) == {"P1.nii": "AD"}


def test_a_participants_table_brings_its_subjects_sessions(write):
    for session in ("M000", "M012"):
        write(f"sub-01/ses-{session}/pet/sub-01_ses-{session}_pet.nii")
    write("sub-01/sub-01_sessions.tsv", "session_id\tdiagnosis\tage\nses-M000\tn/a\t70\nses-M012\tAD\t71\n")
    table = write("participants.tsv", "participant_id\tsex\tdiagnosis_sc\nsub-01\tF\tMCI\n")
    scans = collect([table], None, Selection(visits="all")).scans
    assert [(scan.diagnosis, scan.age, scan.sex) for scan in scans] == [("MCI", 70, "F"), ("AD", 71, "F")]


def test_one_image_in_two_formats_is_one_scan_but_two_files_of_frames_are_ambiguous(export, tmp_path):
    (original,) = tmp_path.rglob("*_I5.nii")
    original.with_name("slice.dcm").touch()
    assert original.name in by_name([export])
    original.with_name(original.name.replace("_1_S", "_2_S")).touch()
    with pytest.raises(InputError, match="one visit has several scans"):
        collect([export])


def test_an_id_is_not_taken_for_a_tracer_nor_does_it_hide_one(write):
    for name in ("PIB-3.nii", "45_fdg.nii", "45_av45.nii"):
        write(name)
    assert set(by_name([write("t.csv", "id,dx\nPIB-3,AD\n45.0,NC\n")])) == {"PIB-3.nii", "45_fdg.nii"}


def test_year_one_of_a_later_phase_is_not_month_twelve(write):
    write("ADNI/003_S_1074/Coreg/2018-05-01_10_00_00.0/I9/scan.nii")
    export = write("export.csv", "Image ID,Subject,Visit\n9,003_S_1074,y1\n")
    visits = write("dx.csv", "RID,VISCODE2,EXAMDATE,DX\n1074,m12,2008-01-20,MCI\n1074,m132,2018-04-20,AD\n")
    assert by_image([export, visits], visits="all") == {9: "AD"}


@pytest.mark.parametrize(
    ("column", "ours", "other"),
    [("tracer", "[18F]FDG", "THK5351"), ("modality", "PET/CT", "fMRI"), ("modality", "PT", "SPECT")],
)
def test_a_tracer_or_modality_that_adtune_does_not_know_is_kept_apart(write, column, ours, other):
    table = write("t.csv", f"id,dx,path,{column}\na,AD,a.nii,{ours}\nb,AD,b.nii,{other}\n")
    assert list(by_name([table])) == ["a.nii"]
    assert list(by_name([table], tracer=other)) == ["b.nii"]


def test_the_name_nearest_the_file_gives_the_tracer(write):
    rows = [
        "av45_study/FDG/a.nii",
        "av45_study/AV45/b.nii",
        "c_FDG_FBP.nii",
        "d_rec-FBP_pet.nii",
        "e_fbp.nii",
    ]
    table = write("t.csv", "id,dx,path\n" + "".join(f"s{n},AD,{path}\n" for n, path in enumerate(rows)))
    assert list(by_name([table])) == ["a.nii", "c_FDG_FBP.nii", "d_rec-FBP_pet.nii"]


def test_bids_images_of_other_kinds_are_no_scans(write):
    for name in ("pet/sub-01_pet", "fmap/sub-01_epi", "anat/sub-01_T2starw", "pet/sub-01_brainmask"):
        write(f"sub-01/{name}.nii")
    write("sub-02/perf/sub-02_asl.nii")
    table = write("participants.tsv", "participant_id\tdiagnosis\nsub-01\tAD\nsub-02\tAD\n")
    assert list(by_name([table])) == ["sub-01_pet.nii"]


def test_files_named_only_by_their_image_id(write):
    for name in ("I44225.nii", "wI44226.nii", "I7.nii"):
        write(name)
    table = write("t.csv", "Image Data ID,Subject,Group\nI44225,003_S_1074,AD\n44226,005_S_0221,CN\n")
    assert by_name([table]) == {"I44225.nii": "AD", "wI44226.nii": "NC"}


@pytest.mark.parametrize(("first", "later"), [("pre", "post"), ("initial", "followup"), ("start", "6months")])
def test_a_follow_up_in_words_is_not_the_baseline(write, first, later):
    for subject, session in (("01", first), ("01", later), ("02", later)):
        write(f"sub-{subject}/ses-{session}/pet/sub-{subject}_ses-{session}_pet.nii")
    table = write("participants.tsv", "participant_id\tgroup\nsub-01\tMCI\nsub-02\tMCI\n")
    assert list(by_name([table], visits="all")) == [f"sub-01_ses-{first}_pet.nii"]


def test_a_file_without_a_visit_does_not_depend_on_the_order_of_rows(write):
    write("P1.nii")
    (scan,) = collect([write("t.csv", "id,visit,dx,age\nP1,m12,AD,71\nP1,bl,AD,70\n")]).scans
    assert (scan.visit, scan.age) == ("bl", 70)


def test_excluded_files_are_listed(write):
    for name in ("P1.nii", "P10.nii", "P2.nii"):
        write(name)
    listing = write("listing.csv", "id,dx,path\nP1,AD,P1.nii\nP10,AD,P10.nii\nP2,AD,P2.nii\n")
    for table in (listing, write("t.csv", "id,dx\nP1,AD\nP10,AD\nP2,AD\n")):
        skipped = collect([table], None, Selection(exclude=["p1"])).skipped
        assert {Path(note.source).name for note in skipped if "--exclude" in note.reason} == {
            "P1.nii",
            "P10.nii",
        }


def test_oasis_3_joins_on_days_since_entry(write):
    for subject, days in (("OAS30001", "2430"), ("OAS30002", "3000")):
        write(f"{subject}_FDG_d{days}/pet1/sub-{subject}_ses-d{days}_acq-FDG_pet.nii.gz")
    table = write(
        "t.csv",
        "OASISID,days_to_visit,age at visit,CDRTOT,dx1\nOAS30001,0,65,0,Cognitively normal\n"
        "OAS30001,2400,72,1,AD Dementia\nOAS30002,0,60,0,Cognitively normal\n",
    )
    (scan,) = collect([table]).scans
    assert (scan.subject, scan.diagnosis, scan.age) == ("OAS30001", "AD", 72)
