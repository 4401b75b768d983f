// Computes the sigmoid focal loss of every anchor and class, in a grid-stride loop over at most
// 4,096 blocks.
__global__ void focal_loss(const float* logits, const int* labels, float* loss, int anchors,
                           int classes, float gamma, float alpha) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < anchors * classes;
       i += gridDim.x * blockDim.x) {
    bool positive = labels[i / classes] == i % classes;
    float p = 1 / (1 + expf(-logits[i]));
    float right = positive ? p : 1 - p;
    float weight = positive ? alpha : 1 - alpha;
    loss[i] = -weight * powf(1 - right, gamma) * logf(fmaxf(right, 1e-30f));
  }
}
