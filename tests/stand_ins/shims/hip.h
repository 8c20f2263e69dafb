#pragma once

#include "cuda_and_hip.h"

template <class T>
T __shfl_xor(T value, int distance) {
  return stand_in::shuffle_xor(0, value, distance);
}
