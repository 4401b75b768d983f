// Solves a batch of interleaved tridiagonal systems in double precision with the Thomas algorithm,
// one thread per system.
__global__ void tridiagonal_solve(const double* lower, const double* diagonal, double* upper,
                                  double* rhs, int n, int systems) {
  int s = blockIdx.x * blockDim.x + threadIdx.x;
  if (s >= systems) return;
  double c = 0, d = 0;
  for (int k = 0; k < n; k++) {
    int i = k * systems + s;
    double inverse = 1 / (diagonal[i] - lower[i] * c);
    c = upper[i] * inverse;
    d = (rhs[i] - lower[i] * d) * inverse;
    upper[i] = c;
    rhs[i] = d;
  }
  for (int k = n - 2; k >= 0; k--) {
    int i = k * systems + s;
    d = rhs[i] - upper[i] * d;
    rhs[i] = d;
  }
}
