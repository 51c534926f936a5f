import os
import stat

import pytest

from foretrain.core.errors import InputError
from foretrain.core.files import Output, replacing


def write(path, text="ours", writer="classify --out", **options):
    with replacing(Output(path, writer, **options)) as draft:
        draft.write_text(text)


def test_only_the_flag_that_wrote_a_file_replaces_it_and_only_unchanged(tmp_path):
    path = tmp_path / "new" / "a.csv"
    write(path)
    write(path, "again")
    with pytest.raises(InputError, match="use `force`"):
        write(path, writer="ensemble --out")
    path.write_text("AGAIN")
    with pytest.raises(InputError, match="has changed"):
        write(path)
    assert path.read_text() == "AGAIN"
    write(path, "forced", force=True)
    assert (path.read_text(), list(path.parent.iterdir())) == ("forced", [path])


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    output = Output(tmp_path / "a.csv", "classify --out")
    (tmp_path / "a.csv").write_text("mine")
    with pytest.raises(InputError), replacing(output) as draft:
        draft.write_text("ours")
    assert (tmp_path / "a.csv").read_text() == "mine"


def test_not_even_force_writes_an_input_by_any_name(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "d.zip").write_text("mine")
    (tmp_path / "soft").symlink_to("d.zip")
    (tmp_path / "door").symlink_to("data")
    (tmp_path / "hard").hardlink_to(tmp_path / "d.zip")
    for name in "d.zip", "data/../d.zip", "soft", "hard", "data/new/a.csv", "door/a.csv":
        with pytest.raises(InputError, match="which this command uses"):
            write(tmp_path / name, inputs=[None, tmp_path / "d.zip", str(tmp_path / "data")], force=True)
    assert (tmp_path / "d.zip").read_text() == "mine"


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    write(tmp_path / "a.csv")
    (tmp_path / "a.csv").chmod(mode)
    write(tmp_path / "a.csv", "again")
    assert stat.S_IMODE((tmp_path / "a.csv").stat().st_mode) == mode


@pytest.mark.parametrize("name", ["x" * 300, "new/" + "x" * 300, "loop", "loop/a.csv", "pipe", ".", "a\0"])
def test_what_cannot_be_written_is_refused_at_once(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError):
        Output(f"{tmp_path}/{name}", "classify --out", force=True)


def test_a_name_that_is_not_utf8_is_written_and_its_escapes_are_not_shown(command, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9\x1b[2J.html")
    code, _, error = command("experiments", "list", "--own", "--report", path)
    assert (code, path.exists(), "Wrote" in error, "\x1b" in error) == (0, True, True, False)


def test_python_callers_read_keywords_in_place_of_flags():
    error = InputError("a--b.csv and '--x' need --max-macs or --no-flip. See `foretrain train --out`.")
    assert str(error) == "a--b.csv and '--x' need `max_macs` or `flip=False`. See `foretrain train --out`."
