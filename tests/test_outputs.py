import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from adtune.errors import InputError
from adtune.outputs import check_file, check_folder, writing


def tree(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text() if path.is_file() else None
        for path in folder.rglob("*")
    }


def write(folder, files, *, remove=(), force=False):
    with writing(force=force) as outputs:
        for name, text in files.items():
            outputs.write_text(folder / name, text)
        for name in remove:
            outputs.remove(folder / name)


@pytest.mark.parametrize("seed", range(40))
def test_all_files_are_written_or_none_and_only_force_changes_one(tmp_path, seed):
    chance = random.Random(seed)
    names, texts = ["a", "b", "deep/c", "deep/er/d", "n" * 255], ["", "one", "two", "one more"]
    before, wanted = ({name: chance.choice(texts) for name in chance.sample(names, 3)} for _ in range(2))
    write(tmp_path, before)
    untouched = tree(tmp_path)
    if any(before.get(name) not in (None, "", text) for name, text in wanted.items()):
        with pytest.raises(InputError, match="--force"):
            write(tmp_path, wanted)
        assert tree(tmp_path) == untouched
        write(tmp_path, wanted, force=True)
    else:
        write(tmp_path, wanted)
    assert {name: text for name, text in tree(tmp_path).items() if text is not None} == before | wanted
    assert not list(tmp_path.rglob(".partial-*"))


def test_a_failure_while_writing_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), writing(force=True) as outputs:
        outputs.write_text(tmp_path / "new" / "a", "text")
        raise KeyboardInterrupt
    assert tree(tmp_path) == {}


@pytest.mark.parametrize("failing", range(6))
def test_a_failure_while_putting_files_in_place_restores_the_old_ones(tmp_path, monkeypatch, failing):
    write(tmp_path, {"a": "old", "b": "old", "stale": "old"})
    before, calls, replace = tree(tmp_path), iter(range(100)), Path.replace

    def replace_or_fail(source, target):
        if next(calls) == failing:
            raise OSError("The disk is full")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with pytest.raises(OSError, match="full"):
        write(tmp_path, {"a": "new", "deep/er/c": "new", "b": "new"}, remove=["stale"], force=True)
    assert tree(tmp_path) == before


def test_a_file_is_removed_only_by_force(tmp_path):
    write(tmp_path, {"stale": "old"})
    with pytest.raises(InputError, match="stale exists already"):
        write(tmp_path, {"a": "new"}, remove=["stale"])
    write(tmp_path, {"a": "new"}, remove=["stale"], force=True)
    assert tree(tmp_path) == {"a": "new"}


def test_the_same_content_leaves_the_file_as_it_is(tmp_path):
    write(tmp_path, {"a": "text"})
    before = (tmp_path / "a").stat()
    write(tmp_path, {"a": "text"})
    assert os.path.samestat(before, (tmp_path / "a").stat())


def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    write(tmp_path, {"real": "old"})
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    with pytest.raises(InputError, match="real exists already"):
        write(tmp_path, {"link": "new"})
    write(tmp_path, {"link": "new"}, force=True)
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == ("new", 0o640)


def test_a_name_that_is_not_utf8_keeps_its_bytes(tmp_path):
    write(tmp_path, {"a": os.fsdecode(b"M\xfcller.nii")})
    assert (tmp_path / "a").read_bytes() == b"M\xfcller.nii"


def test_standard_output_is_written_in_turn_when_it_is_a_pipe_or_a_file(tmp_path):
    program = (
        "from pathlib import Path; from adtune.outputs import check_file, writing\n"
        "print('before'); out = Path('/dev/stdout'); check_file(out, '--csv', force=False, start=b'table')\n"
        "with writing(force=False) as outputs: outputs.write_text(out, 'table\\n')\n"
        "print('after')"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"before\ntable\nafter\n"
    with (tmp_path / "log").open("w") as log:
        subprocess.run([sys.executable, "-c", program], stdout=log, check=True)
    assert tree(tmp_path) == {"log": "before\ntable\nafter\n"}


def test_what_cannot_be_written_is_refused_beforehand(tmp_path):
    write(tmp_path, {"table": "head\nrow"})
    table = tmp_path / "table"
    check_file(table, "--csv", force=False, start=b"head")
    check_file(table, "--csv", force=True, start=b"other")
    for check, message in [
        (lambda: check_file(table, "--csv", force=False, start=b"other"), "exists already"),
        (lambda: check_file(tmp_path, "--csv", force=True), "--csv must name a file"),
        (lambda: check_file(table / "a", "--csv", force=True), "table is a file"),
        (lambda: check_folder(table, "--out"), "--out must name a folder"),
        (lambda: write(tmp_path, {"a": "new", "table/b": "new"}, force=True), "table is a file"),
    ]:
        with pytest.raises(InputError, match=message):
            check()
    assert tree(tmp_path) == {"table": "head\nrow"}
