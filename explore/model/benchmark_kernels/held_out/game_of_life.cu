// Computes one generation of Conway's Game of Life on a torus, one thread per cell.
__global__ void game_of_life(const unsigned char* cells, unsigned char* next, int side) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= side * side) return;
  int x = i % side, y = i / side, neighbours = 0;
  for (int dy = -1; dy <= 1; dy++)
    for (int dx = -1; dx <= 1; dx++)
      if (dx || dy) neighbours += cells[(y + dy + side) % side * side + (x + dx + side) % side];
  next[i] = neighbours == 3 || (neighbours == 2 && cells[i]);
}
