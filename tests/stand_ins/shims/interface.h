#pragma once

// Between a stand-in and the kernels that it has compiled for the host. Including a standard header
// here would triple the time that each kernel takes to compile.

namespace stand_in {

struct Index {
  unsigned x, y, z;
};

/// What a thread shows the others in its warp.
struct Offer {
  unsigned words[6];
};

/// What the running thread knows.
struct Thread {
  Index in_block;
  Index block;
  Index block_size;
  Index grid_size;
  unsigned number;
  unsigned warp_size;
  const unsigned char* arguments;
  void* dynamic_shared;
  void (*barrier)();
  /// Waits for these lanes, or with none for all that the warp has. Gives each lane's offer.
  const Offer* (*exchange)(unsigned long long lanes, const Offer& offer);
};

struct Parameter {
  unsigned offset;
  unsigned size;
};

struct Entry {
  const char* name;
  void (*run)();
  unsigned most_threads;
  unsigned parameter_count;
  Parameter parameters[32];
};

/// Each compiled file exports one, as `stand_in_module`.
struct Module {
  Thread* thread;
  const Entry* entries;  ///< Up to one without a name.
  char* shared;
  char* shared_end;
};

}  // namespace stand_in
