#include <weft/native/elementwise.cuh>

/// sqrt(x² + smoothing²), which is |x| when `smoothing` is 0.
struct Absolute {
  template <class T>
  static __device__ T value(T x, T smoothing) {
    return hypot(x, smoothing);
  }
  template <class T>
  static __device__ T by_first(T x, T smoothing) {
    return x == 0 ? 0 : x / value(x, smoothing);
  }
};

WEFT_UNARY_OP(absolute, Absolute, 1)
