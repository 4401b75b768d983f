"""`gridstride estimate` on a user's kernel, and the knob flags that it shares with `simulate`."""

from dataclasses import replace

import pytest

from gridstride.explore.commands.terminal.simulating import ChosenLaunch
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.workloads import EXAMPLES
from tests.explore.commands.test_simulate import PROGRAM, TRANSPOSE, describe
from tests.terminal import answer, gridstride, refusal

SAXPY = EXAMPLES / "saxpy.toml"
MATMUL = EXAMPLES / "matmul.toml"
SCALE = """__global__ void scale(float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= 2;
}"""

LOOP = """__global__ void scale(float* x, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    x[i] *= FACTOR;
}"""


def test_the_figures_are_those_of_simulate(tmp_path):
    path = describe(tmp_path)
    result = answer("estimate --gpu h100", path)
    (launch,) = answer("simulate --gpu h100", path)["launches"]
    assert (result["ok"], result["source"], result["gpu"]) == (True, "estimated", "H100")
    assert launch["estimate"].items() <= result.items()
    assert result["findings"] == launch["findings"]
    assert 0 < result["findings"][0]["saving_us"] < result["latency_us"]
    assert answer("estimate fill --shape 5000 --gpu h100").keys() <= result.keys()


def test_only_a_tested_gpu_has_an_error_band(tmp_path, monkeypatch):
    path = describe(tmp_path)
    untested = answer("estimate --gpu rtx3060", path)
    assert (untested["error_band_us"], untested["carried_from"]) == (None, "H100")

    library = RecordingLibrary({}, {})
    model = library.simulation_model(library.find_gpu("h100"))
    model = replace(model, error_band=(0.5, 2), carried_from="")
    monkeypatch.setattr(RecordingLibrary, "simulation_model", lambda *_: model)
    tested = answer("estimate --gpu h100", path)
    assert tested["error_band_us"] == [tested["latency_us"] / 2, tested["latency_us"] * 2]
    assert tested["carried_from"] is None


def test_the_text_says_that_nothing_was_measured(tmp_path):
    text = gridstride("estimate --gpu h100", describe(tmp_path)).stdout
    assert text.startswith("The estimated latency is about")
    assert "Where the time goes (estimated)" in text
    assert "Nothing was measured" in text


def test_flags_choose_the_configuration_and_the_sizes():
    flags = "--gpu h100 --block 128 --grain 2 --grid-cap 1/sm -D n=2^16"
    result = answer(f"estimate {flags}", SAXPY)
    assert result["knobs"] == {"block": 128, "grain": 2, "grid_cap": "1/sm"}
    assert (result["grid"], result["block"]) == ([132, 1, 1], [128, 1, 1])
    (launch,) = answer(f"simulate {flags}", SAXPY)["launches"]
    assert launch["estimate"]["latency_us"] == result["latency_us"]


def test_define_sets_a_constant():
    result = answer("estimate --gpu h100 -D n=64 -D TILE=16", MATMUL)
    assert (result["kernel"], result["grid"]) == ("matmul<16, 8, 2>", [4, 4, 1])


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"rows": 64}, "illegal_launch"),
        (
            {"source": TRANSPOSE.replace("x[row * n + col]", "x[row * n + col + 1]")},
            "out_of_bounds",
        ),
    ],
)
def test_a_broken_launch_is_not_estimated(tmp_path, changes, kind):
    result = answer("estimate --gpu h100", describe(tmp_path, size=64, **changes), status=1)
    assert (result["ok"], result["latency_us"], result["parts_us"]) == (False, None, None)
    assert [error["kind"] for error in result["errors"]] == [kind]
    assert result["reason"]


@pytest.mark.parametrize("command", ["estimate", "simulate"])
def test_a_grid_cap_that_skips_work_is_an_error(tmp_path, command):
    result = answer(f"{command} --gpu h100 --grid-cap 1", describe(tmp_path, size=64), status=1)
    (launch,) = result.get("launches", [result])
    assert [error["kind"] for error in launch["errors"]] == ["wrong_output"]


def test_a_simulation_that_is_cut_short_is_counted_again(tmp_path, monkeypatch):
    path = describe(tmp_path)
    whole = answer("estimate --gpu h100", path)
    simulate = ChosenLaunch.simulate
    monkeypatch.setattr(
        ChosenLaunch, "simulate", lambda *args: replace(simulate(*args), is_cut_short=True)
    )
    result = answer("estimate --gpu h100", path)
    assert result["cut_short"]
    assert result["latency_us"] == pytest.approx(whole["latency_us"], rel=0.25)
    assert [finding["saving_us"] for finding in result["findings"]] == [None]


def test_a_source_file_is_estimated_at_guessed_sizes(tmp_path):
    path = tmp_path / "two.cu"
    path.write_text(f"{SCALE}\n{TRANSPOSE}")
    assert "scale, transpose" in refusal("estimate --gpu h100", path)
    result = answer("estimate --gpu h100 --kernel scale --block 64", path)
    assert (result["kernel"], result["block"]) == ("scale", [64, 1, 1])
    assert result["guessed_sizes"]


def test_a_grid_cap_gets_advice_even_at_guessed_sizes(tmp_path):
    path = tmp_path / "loop.cu"
    path.write_text(LOOP)
    result = answer("estimate --gpu h100 -D FACTOR=2 --grid-cap 32", path)
    assert (result["guessed_sizes"], result["grid"]) == (True, [32, 1, 1])
    assert [finding["kind"] for finding in result["findings"]] == ["underfilled"]


def test_a_source_file_is_tuned_on_estimates_like_its_description(tmp_path):
    path = tmp_path / "two.cu"
    path.write_text(f"{SCALE.replace('2', 'FACTOR')}\n{TRANSPOSE}")
    flags = "--gpu h100 --kernel scale -D FACTOR=3"
    gridstride(f"init {flags}", path)
    described = answer("tune --gpu h100", path.with_suffix(".toml"))
    assert answer(f"tune {flags}", path)["best"] == described["best"]
    assert "--block cannot be used" in refusal(f"tune {flags} --block 64", path)
    assert "--define cannot be used" in refusal(f"tune {flags}", path.with_suffix(".toml"))
    assert "gridstride init" in refusal("tune", path)


def test_a_whole_program_is_not_run(tmp_path):
    path = tmp_path / "count.cu"
    path.write_text(PROGRAM)
    assert "gridstride simulate" in refusal("estimate", path)
    assert "gridstride init" in refusal("tune --gpu h100", path)
    assert "--block cannot be used" in refusal("simulate --block 64", path)


def test_arrays_must_fit_in_the_gpus_memory_once():
    assert answer("estimate --gpu rtx3060 -D n=2^30", SAXPY)["ok"]
    assert "of memory" in refusal("estimate --gpu rtx3060 -D n=2^31-1", SAXPY)


@pytest.mark.parametrize(
    ("file", "flags", "advice"),
    [
        ("missing.toml", "", "neither an op nor a file"),
        (EXAMPLES / "profiled_step.json.gz", "", "not a source file"),
        (SAXPY, "--shape 100", "--shape cannot be used"),
        (SAXPY, "--gpu sm_86", "Choose a specific GPU"),
        (SAXPY, "--block many", "Give a whole number"),
        (SAXPY, "-D m=3", "set one of these: n"),
        (SAXPY, "-D block=64", "Use --block"),
        (SAXPY, "-D n", "has no value"),
        (MATMUL, "--block 64", "would have no effect"),
        (MATMUL, "-D EACH=8", "restriction"),
        ("fill", "--shape 100 -D n=3", "--define cannot be used"),
    ],
)
def test_bad_input_is_refused_with_advice(file, flags, advice):
    assert advice in refusal(f"estimate {flags}", file)
