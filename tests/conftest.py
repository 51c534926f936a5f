import pytest


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's own cache and database."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("FORETRAIN_HOME", str(home))
    return home


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `foretrain` in this process, and returns its exit code, output and error output."""
    from foretrain.cli import main

    def run(*words):
        monkeypatch.setattr("sys.argv", ["foretrain", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    return run
