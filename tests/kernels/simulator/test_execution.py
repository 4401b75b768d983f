"""Control flow, calls, memory spaces and printf give the answers that C++ defines."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gridstride
from gridstride.kernels.simulator.results import UnsupportedError

INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;"


def run(source, grid, block, *arguments, **options):
    result = gridstride.simulate(source, grid, block, arguments, gpu="h100", **options)
    assert result.errors == []
    return result


def collatz_steps(number):
    steps = 0
    while number > 1:
        number = 3 * number + 1 if number % 2 else number // 2
        steps += 1
    return steps


def test_threads_leave_a_loop_at_different_times():
    source = f"""__global__ void k(int* out, int n) {{ {INDEX}
      if (i >= n) return;
      int steps = 0;
      for (long long x = i; x > 1; ++steps) x = x % 2 ? 3 * x + 1 : x / 2;
      out[i] = steps;
    }}"""
    out = np.zeros(1000, np.int32)
    run(source, 21, 48, out, 1000)
    assert out.tolist() == [collatz_steps(number) for number in range(1000)]


def nested_loops(x):
    total = 0
    for a in range(x % 7):
        if (a + x) % 3 == 0:
            continue
        for b in range(9):
            if b * a > x % 11:
                break
            if total > 40 + x % 5:
                return -total
            total += {0: a, 1: b, 2: 5, 3: 2}.get((x + b) % 6, 1)
    return total


@settings(max_examples=12)
@given(st.integers(1, 200), st.integers(1, 40), st.integers(0, 2**32 - 1))
def test_break_continue_return_and_switch_in_nested_loops(block, grid, seed):
    source = f"""__global__ void k(const int* in, int* out) {{ {INDEX}
      int x = in[i], total = 0;
      for (int a = 0; a < x % 7; ++a) {{
        if ((a + x) % 3 == 0) continue;
        for (int b = 0; b < 9; ++b) {{
          if (b * a > x % 11) break;
          if (total > 40 + x % 5) {{ out[i] = -total; return; }}
          switch ((x + b) % 6) {{
            case 0: total += a; break;
            case 1: total += b; break;
            case 2: total += 3;
            case 3: total += 2; break;
            default: ++total;
          }}
        }}
      }}
      out[i] = total;
    }}"""
    values = np.random.default_rng(seed).integers(0, 1000, grid * block, np.int32)
    out = np.zeros_like(values)
    run(source, grid, block, values, out)
    assert out.tolist() == [nested_loops(value) for value in values.tolist()]


def test_a_loop_with_two_entries():
    source = f"""__global__ void k(int* out, volatile int* zero) {{ {INDEX}
      int n = i % 9, total = 0;
      if (i % 2) goto second;
      first: total += 10 + *zero;
      second: total += 1 + zero[1];
      if (--n > 0) goto first;
      out[i] = total;
    }}"""
    out = np.zeros(64, np.int32)
    run(source, 1, 64, out, np.zeros(2, np.int32))
    assert out.tolist() == [11 * max(i % 9, 1) - 10 * (i % 2) for i in range(64)]


def test_recursion_function_pointers_and_virtual_calls():
    source = f"""
    __device__ __noinline__ int fib(int n) {{ return n < 2 ? n : fib(n - 1) + fib(n - 2); }}
    __device__ int twice(int x) {{ return 2 * x; }}
    __device__ int negate(int x) {{ return -x; }}
    __device__ int (*table[2])(int) = {{twice, negate}};
    struct Base {{ __device__ virtual int get() {{ return 1; }} }};
    struct Derived : Base {{ int v = 7; __device__ int get() override {{ return v; }} }};
    __device__ __noinline__ int ask(Base* object) {{ return object->get(); }}
    __global__ void k(int* out) {{ {INDEX}
      Base base; Derived derived;
      out[i] = table[i % 2](fib(i % 9)) + 1000 * ask(i % 3 ? &base : &derived);
    }}"""
    out = np.zeros(80, np.int32)
    run(source, 2, 40, out)
    fib = [0, 1, 1, 2, 3, 5, 8, 13, 21]
    assert out.tolist() == [
        fib[i % 9] * (-1 if i % 2 else 2) + (1000 if i % 3 else 7000) for i in range(80)
    ]


def test_a_barrier_inside_a_called_function():
    source = """
    __device__ __noinline__ float neighbour(float* tile, float value) {
      tile[threadIdx.x] = value;
      __syncthreads();
      float result = tile[(threadIdx.x + 33) % 96];
      __syncthreads();
      return result;
    }
    __global__ void k(float* x) {
      __shared__ float tile[96];
      float* mine = x + blockIdx.x * 96 + threadIdx.x;
      *mine = neighbour(tile, neighbour(tile, *mine));
    }"""
    x = np.arange(3 * 96, dtype=np.float32).reshape(3, 96)
    expected = np.roll(x, -66, axis=1)
    run(source, 3, 96, x)
    np.testing.assert_array_equal(x, expected)


def test_structs_are_passed_and_returned_by_value():
    source = """
    struct Pair { char tag; double scale; short items[3]; };
    __device__ __noinline__ Pair shifted(Pair p, int by) { p.items[by % 3] += by; return p; }
    __global__ void k(Pair p, float2 v, double* out) {
      Pair q = shifted(p, threadIdx.x);
      out[threadIdx.x] = q.tag + q.scale * q.items[threadIdx.x % 3] + v.y;
    }"""
    layout = np.dtype([("tag", "i1"), ("scale", "f8"), ("items", "i2", 3)], align=True)
    pair = np.array((-3, 0.5, [10, 20, 30]), layout)
    out = np.zeros(8)
    run(source, 1, 8, pair, np.array([0, 100], np.float32), out)
    assert out.tolist() == [97 + 0.5 * (10 * (t % 3 + 1) + t) for t in range(8)]


def test_one_generic_load_reaches_every_kind_of_memory():
    source = """
    __constant__ int table[4] = {40, 41, 42, 43};
    __device__ __noinline__ int read(const int* p) { return *p + 1000 * __isShared(p); }
    __global__ void k(const int* global, int* out) {
      __shared__ int shared[32];
      int t = threadIdx.x, local[2] = {30, 31};
      shared[t] = 20;
      const int* choices[] = {global + t, shared + t, local + t / 4 % 2, table + t / 8};
      out[t] = read(choices[t % 4]);
    }"""
    out = np.zeros(32, np.int32)
    run(source, 1, 32, np.full(32, 10, np.int32), out)
    assert out.tolist() == [[10, 1020, 30 + t // 4 % 2, 40 + t // 8][t % 4] for t in range(32)]


def test_every_axis_of_the_grid_and_the_block():
    source = """__global__ void k(int* out) {
      int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
      int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
      out[i] = i;
    }"""
    out = np.zeros(30 * 7 * 3 * 5 * 3 * 7, np.int32)
    run(source, (30, 7, 3), (5, 3, 7), out)
    np.testing.assert_array_equal(out, np.arange(len(out)))


def test_named_barriers_let_one_warp_feed_another():
    source = """__global__ void k(int* out) {
      __shared__ int slot[32];
      int lane = threadIdx.x % 32;
      if (threadIdx.x >= 32) {
        slot[lane] = 3 * lane + blockIdx.x;
        asm volatile("bar.arrive 1, 64;" ::: "memory");
      } else {
        asm volatile("bar.sync 1, 64;" ::: "memory");
        out[blockIdx.x * 32 + lane] = slot[31 - lane];
      }
    }"""
    out = np.zeros((2, 32), np.int32)
    run(source, 2, 64, out)
    np.testing.assert_array_equal(out, 3 * np.arange(31, -1, -1) + np.arange(2)[:, None])


def test_every_thread_of_a_warp_gets_its_turn_at_a_lock():
    source = """__global__ void k(int* lock, int* total) {
      while (atomicCAS(lock, 0, 1) != 0) {}
      __threadfence();
      *(volatile int*)total += threadIdx.x;
      __threadfence();
      atomicExch(lock, 0);
    }"""
    total = np.zeros(1, np.int32)
    run(source, 2, 40, np.zeros(1, np.int32), total)
    assert total[0] == 2 * sum(range(40))


def test_resident_blocks_can_wait_for_each_other():
    source = """__global__ void k(int* arrived, int* x, int* y) {
      int i = blockIdx.x * blockDim.x + threadIdx.x, n = gridDim.x * blockDim.x;
      x[i] = i;
      __syncthreads();
      if (threadIdx.x == 0) {
        __threadfence();
        atomicAdd(arrived, 1);
        while (*(volatile int*)arrived < gridDim.x) {}
        __threadfence();
      }
      __syncthreads();
      y[i] = x[n - 1 - i];
    }"""
    x, y = np.zeros((2, 100 * 512), np.int32)
    run(source, 100, 512, np.zeros(1, np.int32), x, y)
    np.testing.assert_array_equal(y, np.arange(len(y))[::-1])


def test_cooperative_groups_within_a_block():
    source = """#include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    #include <cooperative_groups/scan.h>
    #include <cooperative_groups/memcpy_async.h>
    namespace cg = cooperative_groups;
    __global__ void k(const int* x, int* out) {
      __shared__ int staged[128];
      auto block = cg::this_thread_block();
      cg::memcpy_async(block, staged, x, sizeof(staged));
      cg::wait(block);
      int t = block.thread_rank(), value = staged[127 - t];
      out[t] = cg::reduce(cg::tiled_partition<8>(block), value, cg::plus<int>());
      out[128 + t] = cg::inclusive_scan(cg::tiled_partition<32>(block), value);
      out[256 + t] = cg::reduce(cg::tiled_partition<64>(block), value, cg::greater<int>());
      if (t % 3 == 0) out[384 + t] = cg::coalesced_threads().thread_rank();
    }"""
    x = np.random.default_rng(0).integers(0, 1000, 128, np.int32)
    out = np.zeros((4, 128), np.int32)
    run(source, 1, 128, x, out)
    values = x[::-1]
    np.testing.assert_array_equal(out[0], values.reshape(-1, 8).sum(1).repeat(8))
    np.testing.assert_array_equal(out[1], values.reshape(-1, 32).cumsum(1).ravel())
    np.testing.assert_array_equal(out[2], values.reshape(-1, 64).max(1).repeat(64))
    assert out[3, 33:45:3].tolist() == [0, 1, 2, 3]


ASYNC_COPY = """#include <cuda_pipeline.h>
__global__ void k(const float4* x, float4* y) {
  __shared__ float4 tile[2][32];
  int t = threadIdx.x;
  __pipeline_memcpy_async(&tile[0][t], x + t, 16, 4);
  __pipeline_commit();
  __pipeline_memcpy_async(&tile[1][t], x + 32 + t, 16);
  __pipeline_commit();
  __pipeline_wait_prior(PENDING);
  y[t] = tile[0][t];
  y[32 + t] = tile[1][t];
}"""


def test_an_asynchronous_copy_arrives_only_when_it_is_waited_for():
    x = np.arange(1, 257, dtype=np.float32)
    y = np.zeros_like(x)
    run(ASYNC_COPY, 1, 32, x, y, constants={"PENDING": 0})
    np.testing.assert_array_equal(y, np.where((x <= 128) & (x % 4 == 0), 0, x))
    early = gridstride.simulate(ASYNC_COPY, 1, 32, (x, y), constants={"PENDING": 1}, gpu="h100")
    assert [(error.kind, error.line) for error in early.errors] == [("uninitialized", 11)]


def test_printf_formats_as_c_does():
    source = r"""__global__ void k(long long big, float zero) {
      printf("[%d] %5.2f|%-4s|%03u|%#x|%c|%lld|%e|%g|%%|%*d|%f\n", threadIdx.x, 3.14159f, "ab",
             7u, 255, 'A' + threadIdx.x, big, 1234.5, 0.0001, 4, -2, 1 / zero);
    }"""
    line = "[{}]  3.14|ab  |007|0xff|{}|-9000000000|1.234500e+03|0.0001|%|  -2|inf\n"
    result = run(source, 1, 2, -9_000_000_000, 0.0)
    assert result.stdout == line.format(0, "A") + line.format(1, "B")


@pytest.mark.parametrize("gpu", ["sm_75", "sm_86", "sm_100", "sm_120"])
def test_the_ptx_of_each_generation_runs(gpu):
    source = """#include <cuda_fp16.h>
    __global__ void k(const __half2* x, float* sums) {
      __shared__ float partial[8];
      float2 pair = __half22float2(__hmul2(x[blockIdx.x * 256 + threadIdx.x], {2, 2}));
      float sum = expf(pair.x) + sqrtf(pair.y);
      for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
      if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
      __syncthreads();
      if (threadIdx.x < 8) atomicAdd(sums + blockIdx.x, partial[threadIdx.x]);
    }"""
    x = np.random.default_rng(0).random((3, 256, 2)).astype(np.float16)
    sums = np.zeros(3, np.float32)
    assert gridstride.simulate(source, 3, 256, (x, sums), gpu=gpu).ok
    doubled = 2 * x.astype(float)
    expected = (np.exp(doubled[..., 0]) + np.sqrt(doubled[..., 1])).sum(1)
    np.testing.assert_allclose(sums, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("statement", "feature"),
    [
        ("*x = tex1Dfetch<float>((cudaTextureObject_t)x, 0);", "textures"),
        ("x[0] = *(float*)malloc(4 + (int)x[1]);", "malloc"),
        ('asm volatile("barrier.cluster.arrive;");', "clusters"),
        ("cooperative_groups::this_grid().sync();", "grid-wide"),
        (
            'asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1},{%2},{%2},'
            '{%0,%1};" : "+d"(((double*)x)[0]), "+d"(((double*)x)[1]) : "d"(1.0));',
            "tensor cores",
        ),
    ],
)
def test_an_unsupported_feature_is_refused_by_name_and_line(statement, feature):
    include = "#include <cooperative_groups.h>" if "cooperative" in statement else ""
    source = f"{include}\n__global__ void k(float* x) {{\n{statement}\n}}"
    with pytest.raises(UnsupportedError) as raised:
        run(source, 1, 32, np.zeros(64, np.float32))
    assert feature in raised.value.feature
    assert raised.value.location.line == 3


def test_the_trace_has_one_blocks_accesses_in_the_order_of_the_loop():
    source = """__global__ void k(float* x, int n) {
      if (blockIdx.x < 2 || threadIdx.x >= 40) return;
      for (int i = 0; i < n; ++i) x[(blockIdx.x * 40 + threadIdx.x) * n + i] = 1;
    }"""
    trace = run(source, 4, 64, np.zeros(4 * 40 * 6, np.float32), 6)._result.trace
    assert {(item.location.line, item.kind, item.block) for item in trace} == {
        (3, "store", (2, 0, 0))
    }
    assert [item.offsets[0] for item in trace] == [4 * (80 * 6 + i) for i in range(6)]
    assert trace[0].warps == [0, 1]
    assert trace[0].request(1).offsets[7:9] == (4 * 119 * 6, None)
