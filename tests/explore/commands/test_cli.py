import os
import subprocess
import sys

import click
import pytest

from gridstride.cli import main
from tests.terminal import answer, gridstride, refusal

SKEWED = "cat --distribution giants --count 100 --size 1024 --giant-size 2^25"


@pytest.mark.parametrize(
    ("line", "grids", "block"),
    [
        (f"{SKEWED} --preset before", [[65536, 100, 1]], 128),
        (f"{SKEWED} --preset after", [[4224, 100, 1]], 128),
        (f"{SKEWED} --preset after --alignment 4", [[4224, 100, 1]], 128),
        (f"{SKEWED} --preset after --grid-cap 8/SM --block 64", [[1056, 100, 1]], 64),
        (
            "cat --distribution equal --count 130 --size 4097 --dtype uint8 --preset after",
            [[3, 128, 1], [3, 2, 1]],
            128,
        ),
        ("pad --shape 1,128000,1000 --pad 2,2 --preset after", [[4, 65535, 1], [4, 62465, 1]], 256),
        ("pad --shape 70000,2,6,6 --pad 1,1,1,1 --preset after", [[1, 2, 65535], [1, 2, 4465]], 64),
        ("tile --shape 64,65536 --tiles 8 --preset before", [[512, 1, 1]], 128),
        ("tile --shape 64,65536 --tiles 8 --dim -1 --preset after", [[4096, 1, 1]], 128),
        ("upsample --shape 8,64,128,128 --preset before", [[64, 1, 1]], 1024),
        (
            "upsample --shape 768,64,16,16 --out-size 6,6 --align-corners --preset after",
            [[1, 1, 1]],
            1024,
        ),
        (
            "fill --shape 1000000 --shape 0 --shape 10 --block 100 --grain 8",
            [[1250, 1, 1], [1, 1, 1]],
            100,
        ),
    ],
)
def test_plan_has_upstreams_geometry(line, grids, block):
    plan = answer(f"plan {line} --gpu h100")
    assert plan["ok"]
    assert [launch["grid"] for launch in plan["launches"]] == grids
    assert all(launch["block"] == [block, 1, 1] for launch in plan["launches"])


def test_plan_counts_idle_blocks_for_the_gpu():
    plan = answer(f"plan {SKEWED} --preset after --gpu t4")
    assert (plan["blocks"], plan["idle_blocks"]) == (128_000, 99 * (1280 - 2))


@pytest.mark.parametrize(
    ("line", "limits"),
    [
        ("pad --shape 1,128000,1000 --preset before", ["grid.y"]),
        ("fill --shape 5000 --block 2048", ["block.x", "block.threads"]),
        ("cat --shape 99 --alignment 4 --preset after --vector-bytes 16", ["alignment"]),
    ],
)
def test_an_illegal_launch_exits_with_status_1(line, limits):
    plan = answer(f"plan {line} --gpu h100", status=1)
    assert not plan["ok"]
    assert [violation["limit"] for violation in plan["violations"]] == limits


def test_the_refusal_names_the_fix():
    assert (
        "grid.y is 128,000 but every CUDA GPU stops at 65,535. "
        "Launch twice (65,535 + 62,465), or move this axis to grid.x."
    ) in gridstride("plan pad --shape 1,128000,1000 --preset before --gpu h100").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cat", "exactly one of --shape, --shapes"),
        ("cat --shape 2,3 --shape 2,4", "only along the joined axis (dim 0)"),
        ("cat --shape 2 --dim 3", "no such axis"),
        ("cat --shape 2 --alignment 2", "a power of two from 4 (the size of one float32"),
        ("cat --shape 2 --tiles 2", "cat has no tiles setting"),
        ("cat --shape 2 --count 2", "--count is a parameter of a distribution"),
        ("cat --shape 2 --grid-cap 0", "The grid cap '0' is not understood"),
        ("cat --shape 2 --block x", "The block size is 'x'"),
        ("cat --shape 2 --grain 5", "must be a multiple of 4"),
        ("cat --shape 2 --vector-bytes 3", "these widths, in bytes: 4, 8, 16"),
        ("cat --shape 2 --kernel nope", "these kernels: per_tensor, balanced"),
        ("pad --shape 2 --pad 1", "takes 2, 4 or 6 numbers"),
        ("pad --shape 3,0", "no edge to repeat"),
        ("pad --shape 2 --preset after --grid-cap 4", "no grid-stride loop"),
        ("pad --shape 1,2^36,1 --preset after", "more than 20,000 launches"),
        ("tile --shape 2^30 --tiles 2^30", "past the limit"),
        ("fill --shape 2 --preset after", "`fill` op has no preset named `after` on a GPU"),
        ("upsample --shape 4,4 --dtype int32", "`upsample` op does not support int32"),
        ("upsample --shape 4", "ends with a height and a width"),
    ],
)
def test_bad_input_is_status_2_with_the_cause(line, message):
    result = gridstride(f"plan {line} --gpu h100 --json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_version_flag_prints_the_version_and_does_not_start_the_app(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", {"gridstride": "1.2.3"}.get)
    assert gridstride("--version").stdout == "gridstride, version 1.2.3\n"


def test_every_option_has_help():
    context = click.Context(main)
    commands = [main.get_command(context, name) for name in main.list_commands(context)]
    commands += main.get_command(context, "runs").commands.values()
    options = [
        parameter
        for command in commands
        for parameter in command.params
        if isinstance(parameter, click.Option) and not parameter.hidden
    ]
    assert options
    assert [option.name for option in options if not option.help] == []


def test_shapes_come_from_a_file(tmp_path):
    (file := tmp_path / "shapes.csv").write_text("rows,cols\n2,8\n3,8\n")
    assert answer(f"plan cat --shapes {file} --gpu h100")["calls"][0]["output_shape"] == [5, 8]


def test_run_measures_and_verifies(kind):
    run = answer(f"run tile --shape 50,33 --dtype bfloat16 --alignment 2 --device {kind}")
    assert (run["verified"], run["source"]) == (True, "measured")
    assert 0 < run["interval_us"][0] <= run["latency_us"] <= run["interval_us"][1]


def test_run_prints_a_table_for_people():
    printed = gridstride("run fill --shape 1000 --shape 2000 --alone --device cpu").stdout
    assert printed.startswith("The `best` preset took ")
    assert "95% interval" in printed


def test_asking_for_a_missing_gpu_is_never_answered_by_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [
        sys.executable,
        "-m",
        "gridstride",
        "run",
        "fill",
        "--shape=9",
        "--device=gpu",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert "Use --device cpu" in result.stderr


def test_check_names_each_broken_limit():
    verdict = answer("check --gpu h100 --grid 4,128000 --block 800 --registers 80", status=1)
    assert [violation["limit"] for violation in verdict["violations"]] == ["grid.y", "registers"]
    assert (verdict["ok"], verdict["blocks_per_sm"], verdict["max_block_threads"]) == (
        False,
        0,
        768,
    )


def test_check_knows_opting_in_and_warns_of_wrapping():
    line = "check --gpu a100 --grid 5 --block 16x16 --dynamic-shared 98304 --elements 3000000000"
    assert answer(line, status=1)["errors"]["PyTorch"] == "CUDA error: invalid argument"
    verdict = answer(f"{line} --opt-in")
    assert verdict["blocks_per_sm"] == 1
    assert "`int` indices overflow" in verdict["index_warning"]


@pytest.mark.parametrize("grid", ["1,2,3,4", "-5", "x", "1.5", "4,128,000"])
def test_check_rejects_a_malformed_grid(grid):
    assert gridstride(f"check --gpu t4 --block 1 --grid {grid}").exit_code == 2


def test_check_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gridstride", "check"]
    command += ["--gpu=h100", "--grid=1", "--block=1"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "gridstride.kernels.planning.limits" in imported
    assert not imported & {"streamlit", "cupy", "numpy", "pydantic"}


@pytest.mark.gpu
@pytest.mark.faults
def test_check_tries_the_launch_and_run_traces_it():
    assert answer("check --grid 1,65536 --block 32 --try", status=1)["driver"]["agrees"]
    timelines = answer("run fill --shape 2^24 --alone --timeline")["timelines"]
    assert timelines["best"]["duration_us"] > 0


def test_output_survives_an_ascii_locale():
    command = [sys.executable, "-m", "gridstride", "estimate", "fill", "--shape", "100"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "µs" in printed.decode()


def test_the_package_imports_under_its_one_name_and_loads_nothing_until_it_is_used(tmp_path):
    program = (
        "import sys; path = [*sys.path]; import gridstride; print(*sys.modules)\n"
        "assert gridstride.kernels.__name__ == 'gridstride.kernels'\n"
        "import gridstride.explore.search.measuring, importlib.util\n"
        "assert sys.path == path and not importlib.util.find_spec('explore')"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert not {*loaded.split()} & {"streamlit", "cupy", "plotly", "numpy"}


@pytest.mark.parametrize("words", ["plan pad --shape 4,8 --pad", "check --block 32 --grid"])
def test_a_list_that_could_be_hexadecimal_is_refused(words):
    assert "hexadecimal" in refusal(words, "0x10")


def test_run_with_gpu_flag_recommends_estimate():
    assert "estimate --gpu" in refusal("run fill --shape 9 --gpu t4")


def test_a_knob_is_read_as_it_is_in_a_sweep():
    assert "grid_cap=16," in gridstride("plan fill --shape 9999 --grid-cap 2^4").output
    assert (
        "block=256, grain=1024"
        in gridstride("plan fill --shape 9999 --block 0x100 --grain 2^10").output
    )
