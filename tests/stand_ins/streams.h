#pragma once

#include <array>
#include <deque>
#include <functional>
#include <mutex>
#include <string>

#include "gpu/drivers/cuda/api.h"
#include "stand_ins/faults.h"
#include "stand_ins/memory.h"
#include "stand_ins/scheduler.h"

// What the stand-ins for CUDA and for HIP share: two devices, whose streams run nothing until
// someone waits.

namespace stand_in {

namespace vendor = weft::gpu::cuda;
using vendor::Handle;
using vendor::Result;

/// A call's own way to fail, which is no misuse.
struct Refusal {
  Result result;
};

struct Model {
  const char* name;
  const char* architecture;
  unsigned warp_size;
  std::size_t shared_bytes;
};

// Each of the two libraries defines these.
extern const vendor::Vendor maker;
extern const std::array<Model, 2> models;
/// The calling thread's. Throws if it has none.
int current_device();

/// Runs one call of the API, alone, and gives its result. With `can_fail`, it may be made to.
Result call(const char* name, const std::function<void()>& body, bool can_fail = true);

Memory& memory();

/// For the current device's streams only.
void enqueue(Handle stream, std::function<void()> work);

/// What a compiler's stand-in gives as machine code: the source itself, which is compiled again.
struct Image {
  static Image parse(const char* bytes);
  std::string bytes() const;
  const Module& load() const;

  std::string architecture;
  std::vector<std::string> options;
  std::string source;
  bool is_tile = false;
};

struct Function {
  int device;
  const Module* module;
  const Entry* entry;
  bool is_tile;
  std::size_t most_dynamic_shared;
};

// The calls that both vendors have, under the names that `vendor::Api` gives them.

void start();
const Model& model_of(int device);
Result error_name(Result result, const char** text);
Result error_text(Result result, const char** text);
void device_name(char* name, int length, int device);
int device_attribute(int attribute, int device);

Address allocate(int owner, std::size_t bytes);
void release(Address address, bool is_pinned);
Address address_of_pinned(void* host);
void copy(Address to, Address from, std::size_t bytes, Handle stream);

Handle create_stream(unsigned flags);
Handle create_event(unsigned flags);
void destroy(Handle object);
void record_event(Handle event, Handle stream);
void query_event(Handle event);
void wait_for_event(Handle event);

void begin_capture(Handle stream);
Handle end_capture(Handle stream);
Handle instantiate_graph(Handle graph);
void launch_graph(Handle instance, Handle stream);

Handle load_module(const void* image);
Handle find_function(Handle module, const char* name);
Function& function_of(Handle function);
void launch(Handle function, Index blocks, Index threads, unsigned shared_bytes, Handle stream,
            void** parameters, void** extra);

}  // namespace stand_in
