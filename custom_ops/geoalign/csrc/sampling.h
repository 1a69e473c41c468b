// GeoAlign's sampling math, shared by the CPU and the CUDA kernel.
//
// Pixel (0, 0) covers [0, 1) x [0, 1), so the point (2, 2) of an image reads
// exactly cell (0, 0) of a map with spatial_scale 0.25.
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define GEOALIGN_INLINE __host__ __device__ __forceinline__
#else
#define GEOALIGN_INLINE inline
#endif

namespace geoalign {

struct Shape {
  int64_t images, channels, height, width;
  int64_t rois, bins_y, bins_x, ratio;
  double scale;

  // Returns the offset of the six warp values of sample (i, j) of `roi`.
  GEOALIGN_INLINE int64_t get_warp_offset(int64_t roi, int64_t i, int64_t j) const {
    return ((roi * bins_y * ratio + i) * bins_x * ratio + j) * 6;
  }
};

// The four cells around a point: top left, top right, bottom left, bottom right.
// An out-of-bounds cell is clamped and given zero weight, so reads need no branch.
template <typename T>
struct BilinearTaps {
  int64_t x0, y0;   // of the top left cell, before clamping
  int64_t cell[4];  // y * width + x
  T weight[4];
  T weight_dx[4], weight_dy[4];

  // Fills in the taps for (x, y), in cells. Returns false if the point is out of bounds or NaN.
  GEOALIGN_INLINE bool set_position(T x, T y, int64_t height, int64_t width) {
    if (!(x >= T(-1) && x < T(width) && y >= T(-1) && y < T(height))) return false;
    const T floor_x = std::floor(x), floor_y = std::floor(y);
    x0 = int64_t(floor_x);
    y0 = int64_t(floor_y);
    const bool has_x[2] = {x0 >= 0, x0 + 1 < width};
    const bool has_y[2] = {y0 >= 0, y0 + 1 < height};
    const int64_t xs[2] = {has_x[0] ? x0 : 0, has_x[1] ? x0 + 1 : width - 1};
    const int64_t ys[2] = {has_y[0] ? y0 : 0, has_y[1] ? y0 + 1 : height - 1};
    const T wx[2] = {has_x[0] ? T(1) - (x - floor_x) : T(0), has_x[1] ? x - floor_x : T(0)};
    const T wy[2] = {has_y[0] ? T(1) - (y - floor_y) : T(0), has_y[1] ? y - floor_y : T(0)};
    const T dx[2] = {-T(has_x[0]), T(has_x[1])};
    const T dy[2] = {-T(has_y[0]), T(has_y[1])};
    for (int row = 0; row < 2; ++row) {
      for (int column = 0; column < 2; ++column) {
        const int tap = 2 * row + column;
        cell[tap] = ys[row] * width + xs[column];
        weight[tap] = wy[row] * wx[column];
        weight_dx[tap] = wy[row] * dx[column];
        weight_dy[tap] = dy[row] * wx[column];
      }
    }
    return true;
  }
};

// The affine transform from normalized RoI coordinates, [-1, 1] x [-1, 1], to feature cells.
template <typename T>
struct RoIFrame {
  int64_t image;  // -1 when the batch index is out of range
  T origin_x, origin_y, u_x, u_y, v_x, v_y, step_u, step_v;

  GEOALIGN_INLINE RoIFrame(const T* roi, const Shape& shape) {
    const T scale = T(shape.scale), cosine = std::cos(roi[5]), sine = std::sin(roi[5]);
    const bool in_batch = roi[0] >= T(0) && roi[0] < T(shape.images);
    image = in_batch ? int64_t(roi[0]) : -1;
    origin_x = roi[1] * scale - T(0.5);
    origin_y = roi[2] * scale - T(0.5);
    const T half_width = roi[3] * scale / 2, half_height = roi[4] * scale / 2;
    u_x = half_width * cosine;
    u_y = half_width * sine;
    v_x = -half_height * sine;
    v_y = half_height * cosine;
    step_u = T(1) / T(shape.bins_x * shape.ratio);
    step_v = T(1) / T(shape.bins_y * shape.ratio);
  }

  GEOALIGN_INLINE T get_u(int64_t j) const { return T(2 * j + 1) * step_u - T(1); }
  GEOALIGN_INLINE T get_v(int64_t i) const { return T(2 * i + 1) * step_v - T(1); }

  // Computes the taps of sample (i, j); returns false if it has none.
  // `warp` is its six values, or null for the identity.
  GEOALIGN_INLINE bool locate_sample(int64_t i, int64_t j, const T* warp, const Shape& shape,
                                     BilinearTaps<T>& taps) const {
    const T u0 = get_u(j), v0 = get_v(i);
    const T u1 = warp ? warp[0] * u0 + warp[1] * v0 + warp[2] : u0;
    const T v1 = warp ? warp[3] * u0 + warp[4] * v0 + warp[5] : v0;
    return image >= 0 &&
           taps.set_position(origin_x + u1 * u_x + v1 * v_x, origin_y + u1 * u_y + v1 * v_y, shape.height, shape.width);
  }

  // Backpropagates the gradient of a sample's position to its six warp values.
  GEOALIGN_INLINE void compute_warp_gradient(int64_t i, int64_t j, T grad_x, T grad_y, T* grad_warp) const {
    const T grad_u = grad_x * u_x + grad_y * u_y, grad_v = grad_x * v_x + grad_y * v_y;
    grad_warp[0] = grad_u * get_u(j);
    grad_warp[1] = grad_u * get_v(i);
    grad_warp[2] = grad_u;
    grad_warp[3] = grad_v * get_u(j);
    grad_warp[4] = grad_v * get_v(i);
    grad_warp[5] = grad_v;
  }
};

}  // namespace geoalign
