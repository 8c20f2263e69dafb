#include <weft/native/elementwise.cuh>

struct Divide {
  template <class T>
  static __device__ T value(T a, T b) {
    return a / b;
  }
  template <class T>
  static __device__ T by_first(T /*a*/, T b) {
    return 1 / b;
  }
  template <class T>
  static __device__ T by_second(T a, T b) {
    return -a / b / b;
  }
};

WEFT_BINARY_OP(divide, Divide, 0)
