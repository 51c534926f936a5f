import pytest


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's own cache and database."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("FORETRAIN_HOME", str(home))
    return home


@pytest.fixture(autouse=True)
def short_probes(request, monkeypatch):
    """A probe takes a few steps, and not many seconds, unless the test is marked `whole_probe`."""
    from foretrain.engine.recipes import default_steps

    steps_allowed = 33 if "forecast" in request.path.parts else 10

    def steps(recipe, *sizes):
        return min(default_steps(recipe, *sizes), steps_allowed if recipe.samples else 10**9)

    if not request.node.get_closest_marker("whole_probe"):
        monkeypatch.setattr("foretrain.runs.plans.default_steps", steps)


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


@pytest.fixture(scope="session")
def random_weights(tmp_path_factory):
    """Makes a file of random weights for a timm net, so that no test needs the network."""
    folder = tmp_path_factory.mktemp("weights")

    def file(name, seed=0):
        import safetensors.torch
        import timm
        import torch

        path = folder / f"{name}.{seed}.safetensors"
        if not path.exists():
            with torch.random.fork_rng([]):
                torch.manual_seed(seed)
                net = timm.create_model(name)
                for layer in net.modules():  # as in a trained net, no norm is the identity or zero
                    if isinstance(layer, torch.nn.BatchNorm2d):
                        for tensor in layer.weight, layer.running_var:
                            torch.nn.init.uniform_(tensor, 0.5, 1.5)
                        torch.nn.init.normal_(layer.running_mean, std=0.1)
            safetensors.torch.save_file(net.state_dict(), path)
        return path

    return file
