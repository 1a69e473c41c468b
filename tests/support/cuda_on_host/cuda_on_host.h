// A minimal CUDA emulation that runs GeoAlign's kernels on a CPU. It detects arithmetic and indexing errors, not races.
// The 32 lanes of a group run as fibers, one after the other, and each pauses at a shuffle until all have reached it.
#pragma once

#include <c10/core/Device.h>
#include <c10/util/Exception.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <functional>

#define __global__
#define __device__
#define C10_CUDA_KERNEL_LAUNCH_CHECK()

struct dim3 {
  unsigned x, y;
  dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y) {}
};
inline dim3 threadIdx, blockIdx, gridDim;

namespace c10::cuda {
struct CUDAGuard {
  explicit CUDAGuard(Device) {}
};
inline int getCurrentCUDAStream() { return 0; }
}  // namespace c10::cuda

namespace on_host {

constexpr unsigned kLanes = 32;
constexpr unsigned kMaxBlocks = 3;  // fewer than a kernel requests, so that its grid-stride loop runs too

struct Lane {
  ucontext_t context;
  std::array<char, 1 << 16> stack;
  double pending_value, published_value;
};
inline std::array<Lane, kLanes> lanes;
inline ucontext_t scheduler;
inline unsigned paused_lane_count;
inline std::function<void()> thread_body;

inline void run_group() {
  for (Lane& lane : lanes) {
    getcontext(&lane.context);
    lane.context.uc_stack.ss_sp = lane.stack.data();
    lane.context.uc_stack.ss_size = lane.stack.size();
    lane.context.uc_link = &scheduler;
    makecontext(&lane.context, +[] { thread_body(); }, 0);
  }
  do {
    paused_lane_count = 0;
    for (threadIdx.x = 0; threadIdx.x < kLanes; ++threadIdx.x) swapcontext(&scheduler, &lanes[threadIdx.x].context);
    TORCH_CHECK(paused_lane_count % kLanes == 0, "only some lanes reached a shuffle");
    for (Lane& lane : lanes) lane.published_value = lane.pending_value;
  } while (paused_lane_count);
}

// Replaces kernel<<<grid, block, shared_bytes, stream>>>.
template <typename Kernel>
auto launch_kernel(Kernel kernel, dim3 grid, dim3 block, int, int) {
  TORCH_CHECK(grid.x > 0 && block.x == kLanes && block.x * block.y <= 1024, "invalid launch_kernel configuration");
  return [=](auto... arguments) {
    thread_body = [=] { kernel(arguments...); };
    gridDim = std::min(grid.x, kMaxBlocks);
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
      for (threadIdx.y = 0; threadIdx.y < block.y; ++threadIdx.y) run_group();
    }
  };
}

}  // namespace on_host

template <typename T>
T __shfl_down_sync(unsigned, T value, unsigned step) {
  using namespace on_host;
  lanes[threadIdx.x].pending_value = value;
  ++paused_lane_count;
  swapcontext(&lanes[threadIdx.x].context, &scheduler);
  return threadIdx.x + step < kLanes ? T(lanes[threadIdx.x + step].published_value) : value;
}

template <typename T>
void gpuAtomicAdd(T* sum, T value) {
  *sum += value;
}
