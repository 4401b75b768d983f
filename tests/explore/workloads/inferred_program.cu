// A program whose launches `gridstride init` copies. Its arguments are a size and a file to create.
#include <cstdio>
#include <cstdlib>
#include <vector>

struct Matrix { int rows; const int* starts; const int* columns; const float* values; };
__constant__ float gains[4];

template <class T, int THREADS>
__global__ void multiply(Matrix m, const T* x, T* y, T* total, float2 shift, const T* unused) {
  __shared__ T kept[THREADS];
  int row = blockIdx.x * THREADS + threadIdx.x;
  if (row >= m.rows) return;
  T sum = unused ? *unused : shift.y;
  for (int i = m.starts[row]; i < m.starts[row + 1]; ++i) sum += m.values[i] * x[m.columns[i]];
  kept[threadIdx.x] = sum * gains[row % 4];
  y[row] = kept[threadIdx.x];
  atomicAdd(total, sum);
}

__global__ void never_launched(float* x) { x[threadIdx.x] = 1; }

template <class T> T* upload(const std::vector<T>& values) {
  T* pointer;
  cudaMalloc(&pointer, values.size() * sizeof(T));
  cudaMemcpy(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return pointer;
}

int main(int count, char** arguments) {
  if (count < 2) return puts("Give a size."), 1;
  int rows = atoi(arguments[1]);
  if (count > 2) fclose(fopen(arguments[2], "w"));
  std::vector<int> starts{0}, columns;
  for (int row = 0; row < rows; ++row) {
    for (int i = 0; i <= row % 3; ++i) columns.push_back((row + i) % rows);
    starts.push_back(columns.size());
  }
  float host_gains[] = {1, -2, 3, 0.25f};
  cudaMemcpyToSymbol(gains, host_gains, sizeof host_gains);
  Matrix m{rows, upload(starts), upload(columns), upload(std::vector<float>(columns.size(), 1))};
  double* x = upload(std::vector<double>(rows, 2));
  double* y = upload(std::vector<double>(rows));
  double* total = upload(std::vector<double>(1));
  multiply<double, 128><<<(rows + 127) / 128, 128>>>(m, x, y, total, {0.1f, 3}, nullptr);
  cudaDeviceSynchronize();
}
