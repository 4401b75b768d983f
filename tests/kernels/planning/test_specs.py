import pytest

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import CAPABILITIES, GPUS, canonical_gpu_name, find_gpu


@pytest.mark.parametrize(
    ("typed", "key"),
    [
        ("NVIDIA GeForce RTX 3090", "rtx3090"),
        ("rtx 3090ti", "rtx3090ti"),
        ("3090", "rtx3090"),
        ("Tesla T4", "t4"),
        ("GPU 0: Tesla T4 (UUID: GPU-1)", "t4"),
        ("a6000", "rtxa6000"),
        ("A100-SXM4-80GB", "a100"),
        ("NVIDIA A100-PCIE-40GB", "a10040gb"),
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA H100 PCIe", "h100pcie"),
        ("Tesla V100-SXM2-16GB", "v100"),
        ("NVIDIA GeForce RTX 4060 Laptop GPU", "rtx4060laptop"),
        ("NVIDIA GeForce RTX 3050 6GB Laptop GPU", "rtx30506gblaptop"),
        ("NVIDIA GeForce RTX 3050 4GB Laptop GPU", "rtx3050laptop"),
        ("NVIDIA GeForce RTX 2070 Super with Max-Q Design", "rtx2070supermaxq"),
        ("NVIDIA RTX 2000 Ada Generation Laptop GPU", "rtx2000adalaptop"),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "rtxpro6000blackwellmaxq"),
        ("NVIDIA GH200 144G HBM3e", "gh200hbm3e"),
        ("NVIDIA GB200", "gb200"),
        ("  l4\n", "l4"),
    ],
)
def test_common_spellings_of_gpu_names_are_recognized(typed, key):
    assert find_gpu(typed) == GPUS[key]


@pytest.mark.parametrize(
    ("typed", "capability"),
    [
        ("sm_86", "8.6"),
        ("8.6", "8.6"),
        ("(8, 6)", "8.6"),
        ("sm_90a", "9.0"),
        ("SM120", "12.0"),
        ("sm_100f", "10.0"),
    ],
)
def test_a_capability_gives_a_gpu_whose_sm_count_is_marked_as_assumed(typed, capability):
    assert find_gpu(typed).capability == CAPABILITIES[capability].capability
    assert "assumed" in find_gpu(typed).name
    assert (find_gpu(typed, 7).sms, "assumed" in find_gpu(typed, 7).name) == (7, False)


@pytest.mark.parametrize(
    ("typed", "suggestion"),
    [
        ("RTX 3095", "RTX 3090"),
        ("Orin", "Jetson AGX Orin"),
        ("sm_52", "6.0, 6.1"),
        ("", "most similar GPU names"),
    ],
)
def test_an_unknown_or_ambiguous_name_gets_the_nearest(typed, suggestion):
    with pytest.raises(InputError, match=suggestion):
        find_gpu(typed)


def test_a_mig_slice_needs_its_sms():
    with pytest.raises(InputError, match="MIG slice"):
        find_gpu(name := "NVIDIA H100 80GB HBM3 MIG 3g.40gb")
    assert find_gpu(f"{name}, 60 SMs") == find_gpu("h100", 60)


def test_every_displayed_name_parses_to_the_same_gpu():
    for gpu in (*GPUS.values(), find_gpu("sm_86"), find_gpu("8.9", 5), find_gpu("t4", 9)):
        assert find_gpu(canonical_gpu_name(gpu)) == find_gpu(gpu.name) == gpu


@pytest.mark.parametrize(
    ("name", "gigabytes_per_second"),
    [
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", 1597),
        ("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", 1792),
        ("NVIDIA RTX 2000 Ada Generation", 224),
        ("NVIDIA RTX 5880 Ada Generation", 960),
        ("Tesla P100-PCIE-12GB", 549),
        ("Tesla P100-PCIE-16GB", 732),
        ("NVIDIA A800 80GB PCIe", 1935),
        ("NVIDIA A800-SXM4-80GB", 2039),
        ("NVIDIA A800 40GB PCIe", 1555),
        ("RTX 3060 8GB", 240),
    ],
)
def test_each_model_of_a_gpu_has_its_own_published_bandwidth(name, gigabytes_per_second):
    assert find_gpu(name).gigabytes_per_second == gigabytes_per_second
