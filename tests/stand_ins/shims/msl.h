#pragma once

// The Metal Shading Language on the host. translation.cpp replaces the STAND_IN words.

#include "kernel.h"

namespace metal {

struct uint3 {
  unsigned x, y, z;
};

enum class mem_flags { mem_none, mem_device, mem_threadgroup };
constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }
inline void threadgroup_barrier(mem_flags) { stand_in::now.barrier(); }

template <class T>
T simd_shuffle_xor(T value, unsigned short distance) {
  return stand_in::shuffle_xor(0, value, distance);
}

struct atomic_uint {
  unsigned value;
};
enum memory_order { memory_order_relaxed };

inline unsigned atomic_fetch_add_explicit(atomic_uint* place, unsigned amount, memory_order) {
  return stand_in::fetch_add(&place->value, amount);
}

/// Every other call fails for no reason, as a weak exchange may.
inline bool atomic_compare_exchange_weak_explicit(atomic_uint* place, unsigned* expected,
                                                  unsigned value, memory_order, memory_order) {
  static unsigned calls = 0;
  const bool swaps = ++calls % 2 == 0 && place->value == *expected;
  *expected = place->value;
  if (swaps) place->value = value;
  return swaps;
}

inline bool isnan(float x) { return x != x; }
inline float rint(float x) { return __builtin_rintf(x); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

namespace precise {
inline float sqrt(float x) { return __builtin_sqrtf(x); }
}  // namespace precise

}  // namespace metal

template <class To, class From>
To as_type(From from) {
  return stand_in::bit_cast<To>(from);
}

// A kernel's parameter gets the value of the function that has its attribute's name.
namespace stand_in::attribute {

struct Position {
  operator unsigned() const { return at.x; }
  operator metal::uint3() const { return {at.x, at.y, at.z}; }

  Index at;
};

inline unsigned thread_index_in_threadgroup() { return now.number; }
inline Position thread_position_in_threadgroup() { return {now.in_block}; }
inline Position threadgroup_position_in_grid() { return {now.block}; }
inline Position threads_per_threadgroup() { return {now.block_size}; }
inline Position thread_position_in_grid() {
  return {{now.block.x * now.block_size.x + now.in_block.x,
           now.block.y * now.block_size.y + now.in_block.y,
           now.block.z * now.block_size.z + now.in_block.z}};
}

}  // namespace stand_in::attribute

#define kernel STAND_IN_KERNEL
#define threadgroup STAND_IN_THREADGROUP
#define max_total_threads_per_threadgroup(threads) STAND_IN_BOUNDS(threads)
#define constant const
#define device
#define double msl_has_no_double
