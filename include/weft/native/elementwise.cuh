#pragma once

// Makes the kernels for a `weft::native::Elementwise` from scalar functions. For nvcc or NVRTC.
//
//     struct Leaky {
//       template <class T>
//       static __device__ T value(T x, T slope) { return x > 0 ? x : slope * x; }
//       template <class T>
//       static __device__ T by_first(T x, T slope) { return x > 0 ? 1 : slope; }
//     };
//     WEFT_UNARY_OP(leaky, Leaky, 1)
//
// The functions take the operands and then the parameters, whose number is the macro's last
// argument. `by_first` is the derivative by the first operand; a binary op has `by_second` too.
// `T` is float or double.

#include <weft/native/elementwise_arguments.h>

namespace weft::native::detail {

template <class Functions, int Operands, int Count, class T, class... Each>
__device__ T evaluate(int operand, const T* values, Each... each) {
  if constexpr (sizeof...(Each) < Count) {
    return evaluate<Functions, Operands, Count>(operand, values, each..., values[sizeof...(Each)]);
  } else {
    if constexpr (Operands == 2) {
      if (operand == 1) return Functions::by_second(each...);
    }
    return operand == 0 ? Functions::by_first(each...) : Functions::value(each...);
  }
}

template <class T, class Functions, int Operands, int Parameters>
__device__ void map_elements(const ElementwiseArguments& arguments) {
  static_assert(Parameters <= ElementwiseArguments::most_parameters, "too many parameters");
  T values[Operands + Parameters];
  for (int i = 0; i != Parameters; ++i) values[Operands + i] = T(arguments.parameters[i]);

  const long long threads = blockDim.x;
  for (long long position = blockIdx.x * threads + threadIdx.x; position < arguments.count;
       position += gridDim.x * threads) {
    long long offsets[Operands + 1] = {};
    long long rest = position;
    for (int axis = arguments.axes - 1; axis >= 0; --axis) {
      const long long coordinate = axis == 0 ? rest : rest % arguments.sizes[axis];
      if (axis > 0) rest /= arguments.sizes[axis];
      for (int i = 0; i <= Operands; ++i) offsets[i] += coordinate * arguments.strides[i][axis];
    }
    const auto input = [&](int i) {
      return static_cast<const T*>(arguments.inputs[i])[offsets[i]];
    };
    for (int i = 0; i < Operands; ++i) values[i] = input(i);
    const T result =
        evaluate<Functions, Operands, Operands + Parameters>(arguments.operand, values);
    static_cast<T*>(arguments.result)[position] =
        arguments.operand < 0 ? result : result * input(Operands);
  }
}

}  // namespace weft::native::detail

// A kernel's name says what it takes, so a call that passes anything else finds none.
#define WEFT_ELEMENTWISE_KERNEL(name, functions, operands, parameters, type)              \
  extern "C" __global__ void name##_##operands##_##parameters##_##type(                   \
      const weft::native::detail::ElementwiseArguments arguments) {                       \
    weft::native::detail::map_elements<type, functions, operands, parameters>(arguments); \
  }

#define WEFT_UNARY_OP(name, functions, parameters)               \
  WEFT_ELEMENTWISE_KERNEL(name, functions, 1, parameters, float) \
  WEFT_ELEMENTWISE_KERNEL(name, functions, 1, parameters, double)

#define WEFT_BINARY_OP(name, functions, parameters)              \
  WEFT_ELEMENTWISE_KERNEL(name, functions, 2, parameters, float) \
  WEFT_ELEMENTWISE_KERNEL(name, functions, 2, parameters, double)
