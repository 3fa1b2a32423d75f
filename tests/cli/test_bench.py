# SPDX-License-Identifier: MIT
"""twinrail bench on the local backend and the CPU."""

import json
import os
import random
import struct
import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"
CPU_PAIR = ("--local", "2", "--device", "cpu")
WORKER = ("worker", "allreduce", "--protocol=3", "--job=j")


def run(*argv):
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(argv, capture_output=True, text=True, timeout=120, env=env, check=False)


def bench(*args):
    return run(BUILD / "bin/twinrail", "bench", *args)


def sabotaged(how, *args):
    return run(BUILD / "tests/bin/twinrail-bench-sabotaged", how, *args, "--json")


def report(*args):
    done = bench(*args, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_allreduce_gives_a_row_for_each_size():
    result = report("allreduce", *CPU_PAIR, "--sizes", "2,10K")
    assert (result["backend"], result["device"], result["ranks"]) == ("local", "cpu", 2)
    assert [row["bytes"] for row in result["rows"]] == [2, 10240]
    for row in result["rows"]:
        assert row["algo"]
        assert row["wrong"] == 0
        assert 0 < row["p50_us"] <= row["p99_us"]


@pytest.mark.parametrize(("kind", "algo"), [("fp16", "staged"), ("fp32", None)])
def test_three_ranks_match_the_reference(kind, algo):
    flags = ["--local", "3", "--sizes", "300004", "--type", kind]
    result = report("allreduce", *flags, *(["--algo", algo] if algo else []))
    (row,) = result["rows"]
    assert (result["type"], result["ranks"], row["wrong"]) == (kind, 3, 0)
    assert algo in (None, row["algo"])
    assert row["busbw_mbit_s"] == pytest.approx(300004 * 8 * 4 / 3 / row["p50_us"], rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "share"),
    [
        ("allreduce", 1.5),
        ("allgather", 0.75),
        ("reducescatter", 0.75),
        ("broadcast", 1),
        ("alltoall", 0.75),
        ("sendrecv", 1),
    ],
)
def test_each_collective_is_checked_on_a_ring(kind, share):
    result = report(kind, "--local", "4", "--cabling", "ring", "--sizes", "1M")
    (row,) = result["rows"]
    assert (result["cabling"], row["wrong"]) == ("ring", 0)
    assert row["busbw_mbit_s"] == pytest.approx(2**23 * share / row["p50_us"], rel=0.01)


@pytest.fixture(scope="module")
def fills(tmp_path_factory):
    """Terms of like size, whose sum shows the order of adding; and random bits, with NaNs."""
    folder, draw = tmp_path_factory.mktemp("fills"), random.Random(1)
    values = (struct.pack("<f", draw.gauss(0, 1))[2:] for _ in range(30011))
    (folder / "normal").write_bytes(b"".join(values))
    (folder / "random").write_bytes(draw.randbytes(1 << 18))
    return folder


@pytest.mark.parametrize(
    ("fill", "args"),
    [
        ("random", "allreduce --local 3"),
        ("random", "alltoall --local 2"),
        ("normal", "allreduce --local 4 --cabling ring --algo ring"),
        pytest.param("normal", "allreduce --local 5 --algo ring", marks=pytest.mark.slow),
        pytest.param("normal", "allreduce --local 6 --algo halving", marks=pytest.mark.slow),
        pytest.param("random", "allreduce --local 4 --cabling line", marks=pytest.mark.slow),
        pytest.param("normal", "reducescatter --local 4 --algo ring", marks=pytest.mark.slow),
    ],
)
def test_a_fill_matches_the_reference_however_it_is_rounded(fills, fill, args):
    (row,) = report(*args.split(), "--sizes", "600002", "--fill", fills / fill)["rows"]
    assert row["wrong"] == 0


@pytest.mark.parametrize(("fill", "least", "most"), [("normal", 0.68, 0.78), ("random", 1, 1.02)])
def test_a_packed_call_is_shown_beside_the_same_call_unpacked(fills, fill, least, most):
    args = ("allreduce", *CPU_PAIR, "--wire", "500", "--sizes", "10K,1M", "--fill", fills / fill)
    small, large = report(*args)["rows"]
    plain = large["unpacked"]
    assert (small["sent_bytes"], "unpacked" in small, plain["sent_bytes"]) == (10240, False, 2**20)
    assert least <= large["sent_bytes"] / 2**20 <= most
    assert large["vs_unpacked"] == pytest.approx(large["p50_us"] / plain["p50_us"], abs=0.001)


@pytest.mark.parametrize(("when", "packed"), [("always", True), ("never", False)])
def test_packing_can_be_forced(when, packed):
    done = bench("allgather", *CPU_PAIR, "--wire", "2000", "--sizes", "2M", "--pack", when)
    assert (done.returncode, "2M is packed, which makes it" in done.stdout) == (0, packed)


def test_one_bad_bit_in_a_fills_sum_is_caught(fills):
    done = sabotaged("one-bit", "allreduce", *CPU_PAIR, "--sizes=10K", "--fill", fills / "random")
    assert (done.returncode, json.loads(done.stdout)["rows"][0]["wrong"]) == (1, 1)


@pytest.mark.parametrize(
    ("data", "said"),
    [(None, "No such file"), (b"", "is empty"), (b"odd", "an odd length"), (b"ok", "--type bf16")],
)
def test_a_bad_fill_is_refused_with_the_cause(tmp_path, data, said):
    if data is not None:
        (tmp_path / "fill").write_bytes(data)
    done = bench("allreduce", *CPU_PAIR, "--type", "fp16", "--fill", tmp_path / "fill")
    assert (done.returncode, said in done.stderr) == (2, True)


def test_an_algorithm_that_the_cabling_forbids_is_named():
    done = bench("allreduce", "--local", "4", "--cabling", "line", "--algo", "twoshot")
    assert (done.returncode, done.stdout) == (1, "")
    assert "cabled as a line" in done.stderr


def test_the_projection_says_that_it_is_one():
    result = report("projection")
    assert result["measured"] is False
    assert {row["ranks"] for row in result["rows"]} == {2, 4, 8}
    assert all(bool(row["source"]) == bool(row["published_us"]) for row in result["rows"])
    lines = bench("projection").stdout.splitlines()
    assert lines[0].startswith("A projection, not a measurement")
    assert max(map(len, lines)) <= 80


@pytest.mark.slow
def test_tuning_is_saved_and_then_chooses(tmp_path, monkeypatch):
    file = tmp_path / "new" / "tuning"
    monkeypatch.setenv("TWINRAIL_TUNING", str(file))
    result = report(*CPU_PAIR, "--tune")
    saved = dict(line.split() for line in file.read_text().splitlines())
    assert (result["file"], saved["twinrail-tuning"]) == (str(file), "1")
    assert {name: int(saved[name]) for name in result["constants"]} == result["constants"]
    assert result["constants"]["pack_mbit_s"] == 560000  # only GPUs measure it
    for step_ns, link, algo in [(10**9, 10**9, "oneshot"), (1, 1, "twoshot")]:
        saved |= {"step_ns": step_ns, "link_mbit_s": link, "node_mbit_s": link}
        file.write_text("".join(f"{name} {value}\n" for name, value in saved.items()))
        assert report("allreduce", "--local", "3", "--sizes", "24K")["rows"][0]["algo"] == algo


def test_link_measures_both_directions():
    rows = report("link", "--local", "2", "--rails", "1")["rows"]
    assert [(row["from"], row["to"]) for row in rows] == [("rank0", "rank1"), ("rank1", "rank0")]
    for row in rows:
        assert (row["rails"], row["wrong"]) == (1, 0)
        assert row["mbit_s"] > 0
        assert row["latency_us"] > 0


def test_a_shaped_wire_is_never_faster_than_it_was_told_and_says_so():
    result = report("link", "--local", "2", "--wire", "400,300")
    assert result["shaped"] == {"mbit_s": 400, "latency_us": 300}
    for row in result["rows"]:
        assert row["mbit_s"] <= 400 and row["latency_us"] >= 300 and row["wrong"] == 0
    assert "shaped to 400 Mbit/s a rank" in bench("barrier", *CPU_PAIR, "--wire", "400").stdout


@pytest.mark.parametrize("cabling", ["switch", "ring"])
def test_a_ranks_channels_share_its_wire(monkeypatch, cabling):
    monkeypatch.setenv("TWINRAIL_LOCAL_WIRE", "200")
    (row,) = report("allreduce", "--local", "3", "--cabling", cabling, "--sizes", "384K")["rows"]
    assert row["wrong"] == 0
    assert row["p50_us"] >= 0.9 * 2**19 * 8 / 200  # ranks start their clocks a little apart


def test_the_cabling_may_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("TWINRAIL_LOCAL_CABLING", "line")
    assert report("barrier", "--local", "3")["cabling"] == "line"
    assert report("barrier", "--local", "3", "--cabling", "switch")["cabling"] == "mesh"


@pytest.mark.parametrize(
    ("value", "kind", "said"),
    [("200", "--tune", "unset TWINRAIL_LOCAL_WIRE"), ("5G", "link", "_WIRE: '5G' is not MBIT")],
)
def test_a_wire_from_the_environment_may_be_refused(monkeypatch, value, kind, said):
    monkeypatch.setenv("TWINRAIL_LOCAL_WIRE", value)
    done = bench(kind, "--local", "2")
    assert (done.returncode, said in done.stderr) == (2, True)


def test_decode_replays_the_models_step():
    result = report("decode", *CPU_PAIR, "--model", "qwen3-4b", "--tokens", "2")
    (row,) = result["rows"]
    assert (result["model"], row["calls"], row["bytes"], row["wrong"]) == ("Qwen3-4B", 73, 10240, 0)
    assert row["all_reduce_us"] == pytest.approx((row["p50_us"] - result["work_us"]) / 73, abs=0.01)


DENSE = {"model_type": "llama", "hidden_size": 64, "num_hidden_layers": 3}
PRUNED = [{"attention": {"no_op": True}, "ffn": {"no_op": False}}, {"ffn": {"no_op": True}}, {}]
SEEING = {"dtype": "float16", "hidden_size": 8, "vision_config": {"hidden_size": 16}}
HYBRID = {"model_type": "nemotron_h", "hidden_size": 64, "time_step_limit": [0.0, float("inf")]}


@pytest.mark.parametrize(
    ("config", "calls", "size", "kind"),
    [
        (DENSE | {"torch_dtype": "float32"}, 7, 256, "fp32"),
        (DENSE | {"dtype": "float8_e4m3fn", "text_config": None}, 7, 128, "bf16"),
        (DENSE | {"num_experts": 128, "moe_intermediate_size": 16}, 7, 128, "bf16"),
        (DENSE | {"layer_types": ["linear_attention"] * 2 + ["full_attention"]}, 7, 128, "bf16"),
        (DENSE | {"block_configs": PRUNED}, 5, 128, "bf16"),
        (SEEING | {"text_config": DENSE}, 7, 128, "fp16"),
        (
            SEEING | {"thinker_config": {"text_config": DENSE | {"dtype": "float32"}}},
            7,
            256,
            "fp32",
        ),
        (HYBRID | {"num_hidden_layers": 4, "hybrid_override_pattern": "M-*E"}, 5, 128, "bf16"),
        (HYBRID | {"layers_block_type": ["mamba", "moe"]}, 3, 128, "bf16"),
        ({"n_embd": 33, "n_layer": 2}, 5, 66, "bf16"),
        ({"d_model": 8, "num_layers": 2, "is_encoder_decoder": True}, 7, 16, "bf16"),
    ],
)
def test_decode_takes_its_step_from_a_config(tmp_path, config, calls, size, kind):
    (tmp_path / "config.json").write_text(json.dumps(config))
    result = report("decode", *CPU_PAIR, "--model", tmp_path)
    (row,) = result["rows"]
    assert (row["calls"], row["bytes"], result["type"], row["wrong"]) == (calls, size, kind, 0)


def test_a_config_may_have_a_bom_and_gives_way_to_the_type_flag(tmp_path):
    file = tmp_path / "my model.json"
    file.write_text(json.dumps(DENSE | {"dtype": "float32"}, indent=1), "utf-8-sig", newline="\r\n")
    result = report("decode", *CPU_PAIR, "--type", "fp16", "--model", file)
    assert (result["model"], result["type"], result["rows"][0]["bytes"]) == ("llama", "fp16", 128)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "config.json: No such file"),
        ('{\n"hidden_size": }', "config.json is not valid JSON: line 2"),
        ('{"num_hidden_layers": 2}', "config.json: it has no hidden_size"),
        ('{"text_config": {"hidden_size": 8}}', "it has no num_hidden_layers"),
        ('{"hidden_size": [8], "n_layer": 2}', "hidden_size is [ 8 ], not a number from 1 to"),
        ('{"hidden_size": 8, "n_layer": 2.5}', "n_layer is 2.5, not a number"),
        ('{"hidden_size": 8, "n_layer": 4294967298}', "n_layer is 4294967298, not a number"),
    ],
)
def test_a_bad_config_is_refused_with_the_cause(tmp_path, text, said):
    if text:
        (tmp_path / "config.json").write_text(text)
    done = bench("decode", *CPU_PAIR, "--model", tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr


def test_a_worker_reads_no_config(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(DENSE))
    done = bench("worker", "decode", f"--model={tmp_path}")
    assert (done.returncode, "is not one of" in done.stderr) == (2, True)


def test_the_table_fits_and_says_where_it_ran():
    done = bench("decode", "--local", "2", "--model", "Qwen3-235B-A22B")
    assert done.returncode == 0
    assert "local backend, on CPU" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert "using the CPU: no GPU" in done.stderr
    assert all(line.startswith("bench: ") for line in done.stderr.splitlines())
    assert "\033" not in done.stderr


def test_a_gpu_that_is_asked_for_is_not_replaced():
    done = bench("allreduce", "--local", "2", "--device", "gpu")
    assert (done.returncode, done.stdout) == (1, "")
    assert "no GPU" in done.stderr


@pytest.mark.parametrize(
    ("how", "args", "wrong"),
    [
        ("one-bit", ("allreduce", *CPU_PAIR, "--sizes", "10K"), 1),
        ("unwritten", ("allreduce", *CPU_PAIR, "--sizes", "10K"), 5120),
        ("short-put", ("link", "--local", "2"), 1),
    ],
)
def test_one_bad_call_is_counted_exactly(how, args, wrong):
    done = sabotaged(how, *args)
    assert done.returncode == 1
    assert sum(row["wrong"] for row in json.loads(done.stdout)["rows"]) == wrong
    assert "came out wrong" in done.stderr


def test_a_soak_checks_small_calls_and_bulk():
    result = report("soak", "--local", "3", "--device", "cpu", "--seconds", "1")
    assert result["calls"] and result["puts"]
    assert (result["wrong_elements"], result["wrong_words"]) == (0, 0)


@pytest.mark.parametrize(
    ("length", "spoiled", "sound"),
    [(10 << 10, "wrong_elements", "wrong_words"), (128 << 10, "wrong_words", "wrong_elements")],
)
def test_a_soak_catches_a_signal_that_overtakes_its_data(length, spoiled, sound):
    done = sabotaged(f"early-{length}", "soak", *CPU_PAIR, "--seconds", "1")
    assert done.returncode == 1
    assert "came out wrong" in done.stderr
    result = json.loads(done.stdout)
    assert result[spoiled] and not result[sound]


def test_one_bad_bit_inside_a_decode_step_is_caught():
    done = sabotaged("one-bit", "decode", *CPU_PAIR, "--model", "Qwen3-4B")
    assert done.returncode == 1
    assert json.loads(done.stdout)["rows"][0]["wrong"] > 0


def test_a_rank_that_fails_ends_the_run_and_is_named():
    done = sabotaged("failure", "allreduce", *CPU_PAIR)
    assert (done.returncode, done.stdout) == (1, "")
    assert "rank 0: sabotaged" in done.stderr or "rank 1: sabotaged" in done.stderr


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ((), "link, allreduce, decode or another"),
        (("links",), "'links' is not one of link, decode, allreduce, allgather"),
        (("link", "--rails", "3"), "--rails: '3' is not a whole number from 1 to 2"),
        (("link", "--sizes", "1K"), "--sizes is not for bench link"),
        (("link", "node1"), "unexpected argument 'node1'"),
        (("link", "--job", "j"), "unknown option --job"),
        (("allreduce", "--sizes"), "--sizes needs a value"),
        (("allreduce", "--sizes", "10K,1X"), "'1X' is not a size"),
        (("allreduce", "--sizes", "1G"), "'1G' is not between"),
        (("allreduce", "--sizes", "6", "--type", "fp32"), "6 is not a whole number of fp32"),
        (("allreduce", "--algo", "best"), "staged"),
        (("allreduce", "--type", "int8"), "bf16, fp16, fp32"),
        (("allreduce", "--device", "tpu"), "auto, cpu, gpu"),
        (("allreduce", "--local", "1"), "from 2 to 16"),
        (("barrier", "--sizes", "1K"), "--sizes is not for bench barrier"),
        (("sendrecv", "--algo", "ring"), "--algo is not for bench sendrecv"),
        (("allreduce", "--cabling", "ring"), "--cabling needs --local"),
        (("allreduce", "--wire", "200"), "--wire needs --local"),
        (("allreduce", "--wire", "0"), "--wire: '0' is not MBIT or MBIT,US"),
        (("--tune", "--sizes", "1K"), "--sizes is not for bench --tune"),
        (("projection", "--local", "2"), "--local is not for bench projection"),
        (("decode",), "needs --model"),
        (("decode", "--model", "\033[2J"), "'\\x1b[2J' is not one of Qwen3-4B, Qwen3-32B"),
        (("decode", "--model", "Kimi K2", "--tokens", "0"), "--tokens"),
        (("decode", "--model", "Qwen/Qwen3-8B"), "Kimi-K2, and is no file or folder"),
        (("decode", "--model", "0x5120"), "is not between 1x1 and"),
        (("decode", "--model", "1000x65536", "--tokens", "64"), "step is over 1G"),
        (("worker", "link"), "a worker needs"),
        (("worker", "link", "--protocol=1"), "install one release on all nodes"),
        (("worker", "link", "--ranks=3"), "--ranks"),
        ((*WORKER, "--rank=2", "--ranks=2"), "a --rank below --ranks"),
        ((*WORKER, "--rank=1", "--ranks=2", "--sizes=1G"), "is not between"),
        ((*WORKER, f"--fill={__file__}"), "--fill"),
        ((*WORKER, "--rank=1", "--ranks=2", "--local=2"), "unknown option --local"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(args, said):
    done = bench(*args)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr


@pytest.mark.parametrize("args", [("--help",), ("decode", "--help")])
def test_help_lists_the_models_and_algorithms(args):
    done = bench(*args)
    assert done.returncode == 0
    assert "Kimi-K2" in done.stdout
    assert "staged" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80
