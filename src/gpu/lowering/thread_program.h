#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tile/ir.h"

// What one thread of a block does: the form between the tile IR and a dialect.
//
// Statements are a tree. Expressions are text, in the part of C that all dialects share, with the
// types bool, i32, u32, i64, u64, f32 and f64, and casts written as calls. They call routines,
// which dialects/routines.h lists. `thread_id` is the thread's number in its block.

namespace weft::gpu {

/// Stands for the block's shared memory where a tensor's position is expected.
inline constexpr int shared_memory = -1;

/// A use of memory that other threads of the block may use too.
struct Access {
  enum class Kind : std::uint8_t { read, write, add };

  bool operator==(const Access&) const = default;

  int memory;
  Kind kind;
  /// Accesses with the same pattern, unless it is empty, touch each element from the same thread.
  std::string pattern = {};
};

/// What is asked of the device's compiler. Arrays stay in registers only if their loops unroll.
enum class Unroll : std::uint8_t { free, always, never };

struct Statement {
  enum class Kind : std::uint8_t {
    declare,         ///< `name` holds `count` of `type`. It starts as `text`, if there is one.
    evaluate,        ///< `text` is an assignment or a call.
    group,           ///< `body`, with no barrier inside.
    repeat,          ///< `body` for each u32 `name` below `count`.
    loop,            ///< `body` for as long as `text` holds.
    branch,          ///< `body` if `text` holds.
    shared_barrier,  ///< Waits for all threads, and for their accesses to shared memory.
    full_barrier,    ///< Likewise, and for their accesses to tensors.
  };

  Kind kind;
  std::string text = {};
  std::string name = {};
  DType type = DType::u32;
  int count = 1;
  Unroll unroll = Unroll::free;
  /// Whether all threads go through `body` together, so that barriers may be placed in it.
  bool is_collective = false;
  std::vector<Access> accesses = {};
  std::vector<Statement> body = {};
};

using Statements = std::vector<Statement>;

struct ThreadProgram {
  Statements body;
  int threads = 1;
  /// The size of shared memory, which is one array of 32-bit words.
  int shared_words = 0;
  int argument_words = 0;
  bool arguments_are_inline = true;
  bool uses_f64 = false;
  std::vector<tile::Failure> failures;
};

}  // namespace weft::gpu
