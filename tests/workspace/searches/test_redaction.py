import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adtune.tracking.mlflow.trial_content import as_text
from adtune.workspace.searches.redaction import MAX_REASON, redacted

SUBJECTS = ["002_S_0413", "OAS1_0001", "<script>", "17"]


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("the loss is not finite in epoch 3", "the loss is not finite in epoch 3"),
        ("out of memory: 170 MB", "out of memory: 170 MB"),
        ("No such file: '/data/Mary Ann Smith/pet scan.nii' (twice)", "No such file: [path] (twice)"),
        (r"cannot open C:\scans\a.hdr now", "cannot open [path] now"),
        ("bad header in smith.NII.gz", "bad header in [path]"),
        ("bad scan of oas1_0001_MR1 and <script>", "bad scan of [subject]_MR1 and [subject]"),
        ("subject 17, then 002_S_0413.", "subject [subject], then [subject]."),
    ],
)
def test_paths_and_subjects_are_taken_out_and_the_rest_is_kept(reason, expected):
    assert redacted(reason, SUBJECTS) == expected


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text(max_size=600), st.sampled_from(SUBJECTS[:3]), st.text(max_size=40))
def test_no_subject_survives_in_any_text(before, subject, after):
    text = redacted(f"{before} {subject} {after}", SUBJECTS)
    assert subject not in text
    assert len(text) <= MAX_REASON


def test_mlflow_gets_a_backbones_file_without_its_folders():
    params = {"weights": "/home/smith/net.safetensors", "depth": 3}
    assert as_text(params) == {"weights": "net.safetensors", "depth": "3"}
