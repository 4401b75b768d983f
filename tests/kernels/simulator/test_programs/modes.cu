// Each mode exercises one part of the runtime. The first argument chooses it.
#include <cassert>
#include <cstdlib>
#include <cstring>
#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helpers.cuh"

__constant__ int scale[2];
__device__ int total = 7;
__managed__ int counter = 3;

struct Pair { char tag; double value; int* out; };

template <class T> __global__ void add(const T* x, T* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += x[i];  // add
}
extern "C" __global__ void store(short data[], int index) { data[index] = 1; }  // store
__global__ void use_symbols(int* extra) { total += scale[1]; counter *= 2; *extra += 1; }
__global__ void unpack(char first, Pair pair) { *pair.out = first + pair.tag + int(pair.value); }
__global__ void say(int number) { printf("device %d\n", number); }
__global__ void check(int value) { assert(value); }
__global__ void spin(volatile int* flag) { while (!*flag) {} }
__global__ void reverse(int* data) {
  extern __shared__ int tile[];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}
__global__ void sample(float* out, cudaTextureObject_t texture) { *out = tex1Dfetch<float>(texture, 0); }
extern "C" int cublasCreate_v2(void**);

int* device_ints(int count) {
  int* data;
  cudaMalloc(&data, count * sizeof(int));
  cudaMemset(data, 0, count * sizeof(int));
  return data;
}

int first_of(const int* data) {
  int value = -1;
  cudaMemcpy(&value, data, sizeof value, cudaMemcpyDefault);
  return value;
}

void memory() {
  int host[4] = {1, 2, 3, 4}, *device = device_ints(4), *managed, *pinned, *mapped, *pooled;
  cudaMallocManaged(&managed, sizeof host);
  cudaMallocHost(&pinned, sizeof host);
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaMallocAsync(&pooled, sizeof host, stream);
  for (int i = 0; i < 4; ++i) managed[i] = 10, pinned[i] = 100;
  cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice);
  cudaMemcpyAsync(pooled, device, sizeof host, cudaMemcpyDeviceToDevice, stream);
  add<<<1, 4, 0, stream>>>(pooled, managed, 4);
  add<<<1, 4, 0, stream>>>(managed, pinned, 4);
  cudaFreeAsync(pooled, stream);
  cudaStreamSynchronize(stream);
  printf("%d %d\n", managed[3], pinned[3]);

  int* registered = (int*)aligned_alloc(4096, 4096);
  registered[0] = registered[1] = 1000;
  cudaHostRegister(registered, 4096, cudaHostRegisterMapped);
  cudaHostGetDevicePointer(&mapped, registered, 0);
  add<<<1, 1>>>(device, mapped + 1, 1);
  cudaDeviceSynchronize();
  printf("%d %d\n", registered[0], registered[1]);
  for (void* pointer : {(void*)host, (void*)pinned, (void*)(device + 1), (void*)managed}) {
    cudaPointerAttributes attributes;
    cudaPointerGetAttributes(&attributes, pointer);
    printf("%d", attributes.type);
  }
  unpack<<<1, 1>>>(1, Pair{20, 300.5, device});
  printf("\n%d\n", first_of(device));
  cudaHostUnregister(registered);
  cudaFreeHost(pinned);
  cudaFree(managed);
  cudaFree(nullptr);
  SHOW(cudaGetLastError());
}

void boxes() {
  char text[] = "abcdefghijkl", back[] = "............", *rows;
  size_t pitch;
  cudaMallocPitch(&rows, &pitch, 4, 3);
  cudaMemcpy2D(rows, pitch, text, 4, 4, 3, cudaMemcpyHostToDevice);
  cudaMemset2D(rows + pitch + 1, pitch, '-', 2, 2);
  cudaMemcpy2D(back, 4, rows, pitch, 3, 3, cudaMemcpyDeviceToHost);
  printf("%s %zu\n", back, pitch);

  cudaPitchedPtr volume;
  cudaMalloc3D(&volume, make_cudaExtent(3, 2, 2));
  cudaMemset3D(volume, '*', make_cudaExtent(3, 2, 2));
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr(text, 3, 3, 2);
  copy.srcPos = make_cudaPos(1, 1, 0);
  copy.dstPtr = volume;
  copy.extent = make_cudaExtent(2, 1, 2);
  copy.kind = cudaMemcpyHostToDevice;
  cudaMemcpy3D(&copy);
  cudaMemcpy2D(back, 3, volume.ptr, volume.pitch, 3, 4, cudaMemcpyDeviceToHost);
  printf("%s\n", back);
}

void symbols() {
  int five = 5, value, *address;
  cudaMemcpyToSymbol(scale, &five, sizeof five, sizeof five);
  counter += 1;
  cudaGetSymbolAddress((void**)&address, total);
  use_symbols<<<1, 1>>>(address);
  cudaMemcpyFromSymbol(&value, total, sizeof value);
  printf("%d %d\n", value, counter);
  add<<<1, 1>>>(address, &counter, 1);
  cudaDeviceSynchronize();
  printf("%d\n", counter);
  cudaDeviceReset();
  cudaMemcpyFromSymbol(&value, total, sizeof value);
  printf("%d\n", value);
}

void printing() {
  printf("before ");
  say<<<1, 1>>>(1);
  printf("launched\n");
  cudaDeviceSynchronize();
  printf("waited\n");
  say<<<1, 1>>>(2);
  cudaLaunchHostFunc(0, [](void* text) { puts((char*)text); }, (void*)"callback");
  cudaDeviceSynchronize();
}

void mistakes() {
  int host[8] = {}, *device = device_ints(4);
  SHOW(cudaMemcpy(host, device, 16, cudaMemcpyHostToDevice));  // wrong direction
  SHOW(cudaMemcpy(device, host, 32, cudaMemcpyHostToDevice));  // long copy
  SHOW(cudaMemcpyToSymbol(scale, host, 12));  // long symbol copy
  SHOW(cudaMemcpyToSymbol(host, host, 4));  // not a symbol
  SHOW(cudaFree(host));  // host free
  free_twice(device);
  SHOW(cudaMalloc(&device, size_t(1) << 50));
  SHOW(cudaSetDevice(99));
}

void launches() {
  int* data = device_ints(64);
  reverse<<<1, 64, 60000>>>(data);
  SHOW(cudaPeekAtLastError());
  cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);
  void* arguments[] = {&data};
  SHOW(cudaLaunchKernel((void*)reverse, 1, 64, arguments, 60000, 0));
  cudaLaunchConfig_t config = {dim3(1), dim3(32), 128};
  SHOW(cudaLaunchKernelEx(&config, reverse, data));
  int blocks;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reverse, 64, 60000);
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, reverse);
  printf("%d %d %d\n", blocks, attributes.maxDynamicSharedSizeBytes, attributes.maxThreadsPerBlock);
  reverse<<<1, 2048>>>(data);
  SHOW(cudaGetLastError());
  SHOW(cudaDeviceSynchronize());
}

void fault() {
  store<<<1, 1>>>(nullptr, 0);
  say<<<1, 1>>>(1);
  SHOW(cudaDeviceSynchronize());
  void* memory;
  SHOW(cudaMalloc(&memory, 4));
}

void device() {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  int grid_y;
  cudaDeviceGetAttribute(&grid_y, cudaDevAttrMaxGridDimY, 0);
  printf("%s|%d.%d|%d|%d|%zu|%d\n", properties.name, properties.major, properties.minor,
         properties.multiProcessorCount, properties.maxThreadsDim[2],
         properties.sharedMemPerBlockOptin, grid_y);
}

void events() {
  cudaEvent_t start, end;
  cudaEventCreate(&start);
  cudaEventCreate(&end);
  float milliseconds = 0;
  cudaEventRecord(start);
  SHOW(cudaEventElapsedTime(&milliseconds, start, end));
  usleep(2000);
  cudaEventRecord(end);
  cudaEventSynchronize(end);
  cudaEventElapsedTime(&milliseconds, start, end);
  printf("%d\n", milliseconds > 1);
}

void threads() {
  int sum = 0, errors = 0;
#pragma omp parallel num_threads(8) reduction(+ : sum, errors)
  {
    int number = omp_get_thread_num(), *x = device_ints(1), *y = device_ints(1);
    cudaMemcpy(x, &number, sizeof number, cudaMemcpyHostToDevice);
    if (number == 3) cudaSetDevice(99);
    for (int i = 0; i < 5; ++i) add<<<1, 1>>>(x, y, 1);
    sum += first_of(y);
#pragma omp barrier
    errors += number * (cudaGetLastError() != cudaSuccess);
  }
  printf("%d %d\n", sum, errors);
}

void early() {
  int *managed, *pinned, *device = device_ints(1);
  cudaMallocManaged(&managed, 4);
  cudaMallocHost(&pinned, 4);
  *managed = 21;
  add<<<1, 1>>>(managed, managed, 1);
  printf("%d\n", *managed);  // early read
  cudaMemcpyAsync(pinned, device, 4, cudaMemcpyDeviceToHost);
  printf("%d\n", *pinned);  // early copy
  cudaFree(managed);
}

// The host may use a kernel's input, and the part of an array that no queued work writes.
void overlap() {
  int *input, *pinned, *device = device_ints(1500);
  cudaMallocManaged(&input, 4);
  cudaMallocHost(&pinned, 3000 * sizeof(int));
  *input = 5;
  add<<<1, 1>>>(input, device, 1);
  cudaMemcpyAsync(pinned, device, 1500 * sizeof(int), cudaMemcpyDeviceToHost);
  pinned[1500] = *input;
  cudaStreamSynchronize(0);
  printf("%d\n", pinned[0] + pinned[1500]);
}

int main(int count, char** arguments) {
  auto is = [&](const char* mode) { return !strcmp(arguments[1], mode); };
  if (is("memory")) memory();
  if (is("boxes")) boxes();
  if (is("symbols")) symbols();
  if (is("printing")) printing();
  if (is("mistakes")) mistakes();
  if (is("launches")) launches();
  if (is("fault")) fault();
  if (is("device")) device();
  if (is("events")) events();
  if (is("threads")) threads();
  if (is("assert")) check<<<1, 1>>>(0), SHOW(cudaDeviceSynchronize());
  if (is("no-wait")) say<<<1, 1>>>(1);
  if (is("early")) early();
  if (is("overlap")) overlap();
  if (is("repeats")) {
    int *x = device_ints(4), *y = device_ints(8);
    for (int n : {4, 4, 5, 4, 5}) add<<<1, 8>>>(x, y, n), cudaGetLastError();
  }
  if (is("c-name")) store<<<1, 1>>>((short*)device_ints(4), 8);
  if (is("grids")) {
    int* x = device_ints(1);
    for (int blocks = 1; blocks <= 9; ++blocks) add<<<blocks, 1>>>(x, x, blocks < 9 ? 1 : 2);
  }
  if (is("echo")) {
    char line[16] = "", folder[4096];
    fprintf(stderr, "%s|%s|%s", fgets(line, sizeof line, stdin), arguments[2], getcwd(folder, 4096));
    return 3;
  }

  bool ends_badly = count > 2 && !strcmp(arguments[2], "badly");
  if (ends_badly) say<<<1, 1>>>(1), cudaDeviceSynchronize(), printf("partial");
  if (is("dereference")) return *device_ints(1);  // dereference
  if (is("copy-to-nowhere")) cudaMemcpy((void*)8, device_ints(1), 4, cudaMemcpyDeviceToHost);  // nowhere
  if (is("abort")) abort();  // abort
  if (is("hang")) spin<<<1, 1>>>(device_ints(1));
  if (is("texture")) sample<<<1, 1>>>((float*)device_ints(1), 0);
  if (is("cublas")) cublasCreate_v2(nullptr);  // cublas
  if (is("large")) device_ints(1 << 28);
  if (is("fork") && (fork() ? wait(nullptr) < 0 : true)) cudaDeviceSynchronize();
  if (is("leak")) for (;;) memset(malloc(1 << 20), 1, 1 << 20), usleep(500);
  if (is("chatter")) for (int i = 0; i < 5000; ++i) printf("%01000d\n", i);
  if (is("garbage"))
    for (int file = 3; file < 256; ++file) {
      char junk[512];
      if (write(file, memset(junk, 0xff, sizeof junk), sizeof junk) < 0) continue;
    }
  if (is("sleep")) {
    int child = fork();
    if (child) printf("%d %d\n", getpid(), child);
    for (;;) pause();
  }
}
