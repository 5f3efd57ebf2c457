"""Reading scans in every format, and the faults that files have."""

import gzip
import json
import tracemalloc
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
import SimpleITK
from nibabel import ecat
from nibabel.openers import Opener

from adtune.cohorts.io.scans import is_dynamic, read_scan
from adtune.errors import InputError

AFFINE = np.array([[2.0, 0, 0, -6], [0, 3, 0, -9], [0, 0, 4, -12], [0, 0, 0, 1]])
VOLUME = np.random.default_rng(0).uniform(1, 100, (6, 7, 8)).astype(np.float32)


def saved(path, volume=VOLUME, affine=AFFINE, kind=nibabel.Nifti1Image):
    kind(volume, affine).to_filename(path)
    return path


def test_every_axis_order_gives_the_same_scan(tmp_path):
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        turned = nibabel.Nifti1Image(VOLUME, AFFINE).as_reoriented(np.column_stack([order, signs]))
        turned.to_filename(tmp_path / "a.nii")
        scan = read_scan(tmp_path / "a.nii")
        np.testing.assert_array_equal(scan.volume, VOLUME)
        np.testing.assert_allclose(scan.grid.affine, AFFINE)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.nii.gz", nibabel.Nifti2Image),
        ("a.hdr", nibabel.Nifti1Pair),
        ("a.img", nibabel.Spm2AnalyzeImage),
        ("a.mgz", nibabel.MGHImage),
    ],
)
def test_formats(tmp_path, name, kind):
    scan = read_scan(saved(tmp_path / name, kind=kind))
    np.testing.assert_array_equal(scan.volume, VOLUME)
    assert scan.oriented


def test_scaled_integers_nans_and_a_trailing_axis(tmp_path):
    nibabel.Nifti1Image(VOLUME[..., None], AFFINE, dtype=np.int16).to_filename(tmp_path / "a.nii")
    np.testing.assert_allclose(read_scan(tmp_path / "a.nii").volume, VOLUME, atol=0.01)
    holes = saved(tmp_path / "b.nii", np.where(VOLUME > 50, np.nan, VOLUME))
    np.testing.assert_array_equal(read_scan(holes).volume, np.where(VOLUME > 50, 0, VOLUME))


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize(
    ("unit", "per_mm"),
    [("meter", 0.001), ("micron", 1000), ("mm", 1), ("unknown", 1), ("meter", 1), ("micron", 1)],
    ids=["metres", "microns", "mm", "unknown", "mm called metres", "mm called microns"],
)
def test_a_grid_is_in_millimetres_whatever_the_files_unit(tmp_path, kind, unit, per_mm):
    image = kind(VOLUME, np.diag([per_mm, per_mm, per_mm, 1]) @ AFFINE)
    image.header.set_xyzt_units(unit, "sec")
    image.to_filename(tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii")
    np.testing.assert_allclose([scan.grid.affine, scan.stored.affine], [AFFINE, AFFINE], rtol=1e-6)


def test_an_infinite_voxel_in_one_frame_counts_as_zero(tmp_path):
    frames = np.stack([VOLUME, np.where(VOLUME > 90, np.inf, VOLUME)], axis=-1)
    scan = read_scan(saved(tmp_path / "a.nii", frames))
    np.testing.assert_allclose(scan.volume, np.where(VOLUME > 90, VOLUME / 2, VOLUME), rtol=1e-6)


def test_a_compressed_file_is_not_opened_again_for_each_frame(tmp_path, monkeypatch):
    paths = [saved(tmp_path / f"{count}.nii.gz", np.stack([VOLUME] * count, axis=-1)) for count in (2, 30)]
    opened, original = [], Opener.__init__

    def counting(self, filename, *arguments, **options):
        opened.append(str(filename))
        original(self, filename, *arguments, **options)

    monkeypatch.setattr(Opener, "__init__", counting)
    for path in paths:
        np.testing.assert_allclose(read_scan(path).volume, VOLUME, rtol=1e-5)
    few, many = (opened.count(str(path)) for path in paths)
    assert few == many > 0


@pytest.mark.parametrize(("window", "gain"), [(None, 3), ((30, 60), 10 / 3), ((0, 5), 1), ((35, 45), 3)])
def test_frames_are_weighted_by_their_time_in_the_window(tmp_path, window, gain):
    path = saved(tmp_path / "a_pet.nii.gz", VOLUME[..., None] * np.float32([1, 2, 4]))
    timing = {"FrameTimesStart": [60, 1860, 2460], "FrameDuration": [300, 600, 1200], "InjectionStart": 60}
    (tmp_path / "a_pet.json").write_text(json.dumps(timing))
    np.testing.assert_allclose(read_scan(path, window).volume, VOLUME * gain, rtol=1e-5)
    with pytest.raises(InputError, match="from 0 to 60 minutes"):
        read_scan(path, (70, 90))


def test_untimed_frames_count_equally_and_allow_no_window(tmp_path):
    path = saved(tmp_path / "a.nii", VOLUME[..., None] * np.float32([1, 3]))
    np.testing.assert_allclose(read_scan(path).volume, VOLUME * 2, rtol=1e-5)
    with pytest.raises(InputError, match="FrameDuration"):
        read_scan(path, (30, 60))


def write_dicom(folder, frames):
    """``frames`` are (gain, clock time, milliseconds). Files are named against their order."""
    folder.mkdir()
    writer = SimpleITK.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for (gain, clock, duration), level in product(frames, range(VOLUME.shape[2])):
        image = SimpleITK.GetImageFromArray(gain * VOLUME[::-1, ::-1, level].T.astype(float))
        image.SetSpacing((2, 3))
        tags = {
            "0008|0016": "1.2.840.10008.5.1.4.1.1.128",
            "0008|0060": "PT",
            "0008|0032": clock,
            "0018|1242": str(duration),
            "0020|000d": "1.2.3",
            "0020|000e": "1.2.3.4",
            "0020|0032": f"-4\\-9\\{4 * level - 12}",
            "0020|0037": "1\\0\\0\\0\\1\\0",
            "0028|0100": "16",
            "0028|0101": "16",
            "0028|0102": "15",
            "0028|0103": "1",
            "0028|1052": "0",
            "0028|1053": str((level + 2) / 100),
        }
        for key, value in tags.items():
            image.SetMetaData(key, value)
        writer.SetFileName(str(folder / f"{9 - level}-{clock}.dcm"))
        writer.Execute(image)
    return folder


def test_dicom_with_a_slope_for_each_slice_and_two_frames(tmp_path):
    folder = write_dicom(tmp_path / "series", [(1, "100000", 300_000), (4, "100500", 600_000)])
    assert is_dynamic(folder)
    assert not is_dynamic(write_dicom(tmp_path / "static", [(1, "100000", 1000)]))
    scan = read_scan(folder)
    np.testing.assert_allclose(scan.volume, 3 * VOLUME, atol=0.1)
    np.testing.assert_allclose(scan.grid.affine, AFFINE)
    np.testing.assert_allclose(read_scan(folder / "9-100000.dcm", (0, 5)).volume, VOLUME, atol=0.1)


def test_a_dicom_series_with_a_gap_is_refused(tmp_path):
    folder = write_dicom(tmp_path / "series", [(1, "100000", 1000)])
    (folder / "5-100000.dcm").unlink()
    with pytest.raises(InputError, match="slices are missing"):
        read_scan(folder)


def test_ecat_of_unknown_orientation_is_read_as_head_first(shared_data, tmp_path):
    original = shared_data / "nibabel-formats" / "tinypet.v"
    content = bytearray(original.read_bytes())
    content[ecat.hdr_dtype.fields["patient_orientation"][1] + 1] = 3
    (tmp_path / "supine.v").write_bytes(content)
    unknown, supine = read_scan(original), read_scan(tmp_path / "supine.v")
    np.testing.assert_array_equal(unknown.volume, supine.volume)
    assert (unknown.oriented, supine.oriented) == (False, True)


def test_ecat_frames_are_weighted_by_their_duration(shared_data, tmp_path):
    original = shared_data / "nibabel-formats" / "tinypet.v"
    content = original.read_bytes()
    header = np.frombuffer(content[:512], ecat.hdr_dtype.newbyteorder(">")).copy()
    header["num_frames"] = 2
    directory = np.zeros((32, 4), ">i4")
    directory[:3] = [[29, 2, 0, 2], [0x1010001, 3, 5, 1], [0x1010002, 6, 8, 1]]
    parts = [header.tobytes(), directory.tobytes()]
    for gain, start, duration in ((1, 0, 60_000), (5, 60_000, 180_000)):
        frame = np.frombuffer(content[1024:1536], ecat.subhdr_dtype.newbyteorder(">"), count=1).copy()
        frame["scale_factor"] *= gain
        frame["frame_start_time"], frame["frame_duration"] = start, duration
        parts += [frame.tobytes().ljust(512, b"\0"), content[1536:].ljust(1024, b"\0")]
    (tmp_path / "dynamic.v").write_bytes(b"".join(parts))
    np.testing.assert_allclose(
        read_scan(tmp_path / "dynamic.v").volume, 4 * read_scan(original).volume, rtol=1e-5
    )


def absurd():
    header = nibabel.Nifti1Image(VOLUME, AFFINE).header
    header.set_data_shape((30_000, 30_000, 30_000))
    return header.binaryblock + bytes(100)


def short_of_much():
    header = nibabel.Nifti1Image(VOLUME, AFFINE).header
    header.set_data_shape((500, 500, 500))
    return header.binaryblock + bytes(100)


WHOLE = nibabel.Nifti1Image(VOLUME, AFFINE).to_bytes()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.nii", None, "no such file"),
        ("a.nii.gz", b"", "0 bytes"),
        ("a.nii.gz", WHOLE, "not compressed"),
        ("a.nii", WHOLE[:-100], "shorter than its header says"),
        ("a.nii.gz", gzip.compress(WHOLE)[:-100], "shorter than its header says"),
        ("a.nii", short_of_much(), "shorter than its header says"),
        ("a.nii.gz", gzip.compress(short_of_much()), "shorter than its header says"),
        ("a.nii", absurd(), "claims 30000x30000x30000"),
        ("a.nii", nibabel.Nifti1Image(VOLUME[0], AFFINE).to_bytes(), "3D volume"),
        ("a.nii", b"<html>Please log in</html>", "not an image"),
        ("a.v", b"nothing", "cannot be read"),
        ("a.dcm", b"nothing", "no DICOM files"),
        ("a.i.hdr", b"!INTERFILE", "Interfile.*NIfTI or DICOM"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_file_before_memory_is_taken(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_scan(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
