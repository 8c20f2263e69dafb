// Stands in for HIP's runtime and for hipRTC.

#include <cstring>

#include "stand_ins/programs.h"

namespace stand_in {

const vendor::Vendor maker = vendor::Vendor::amd;
const std::array<Model, 2> models = {
    {{"Stand-in for a gfx90a GPU", "gfx90a:sramecc+:xnack-", 64, 64 << 10},
     {"Stand-in for a gfx1100 GPU", "gfx1100", 32, 64 << 10}}};

namespace {

thread_local int chosen_device = 0;

}  // namespace

int current_device() { return chosen_device; }

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

Result hipInit(unsigned) { return call(__func__, start); }
Result hipDriverGetVersion(int* version) {
  return call(__func__, [&] { *version = 60342134; });
}
Result hipDrvGetErrorName(Result result, const char** text) { return error_name(result, text); }
Result hipDrvGetErrorString(Result result, const char** text) { return error_text(result, text); }

Result hipGetDeviceCount(int* count) {
  return call(__func__, [&] { *count = models.size(); });
}
Result hipDeviceGet(int* device, int ordinal) {
  return call(__func__, [&] { model_of(*device = ordinal); });
}
Result hipDeviceGetName(char* name, int length, int device) {
  return call(__func__, [&] { device_name(name, length, device); });
}
Result hipDeviceTotalMem(std::size_t* bytes, int) {
  return call(__func__, [&] { *bytes = Memory::capacity(); });
}
Result hipDeviceGetAttribute(int* value, int attribute, int device) {
  return call(__func__, [&] { *value = device_attribute(attribute, device); });
}
Result hipGetDevicePropertiesR0600(vendor::HipProperties* properties, int device) {
  return call(__func__, [&] {
    std::strncpy(properties->architecture.data(), model_of(device).architecture,
                 properties->architecture.size() - 1);
  });
}
Result hipGetDevice(int* device) {
  return call(__func__, [&] { *device = chosen_device; });
}
Result hipSetDevice(int device) {
  return call(__func__, [&] { model_of(chosen_device = device); }, device != chosen_device);
}

Result hipMalloc(Address* address, std::size_t bytes) {
  return call(__func__, [&] { *address = allocate(current_device(), bytes); });
}
Result hipFree(Address address) {
  return call(__func__, [&] { release(address, false); }, false);
}
Result hipHostMalloc(void** host, std::size_t bytes, unsigned flags) {
  return call(__func__, [&] {
    require(flags == vendor::pinned_for_kernels.amd, "the memory would not be coherent");
    *host = reinterpret_cast<void*>(allocate(Memory::host, bytes));
  });
}
Result hipHostFree(void* host) {
  return call(__func__, [&] { release(reinterpret_cast<Address>(host), true); }, false);
}
Result hipHostGetDevicePointer(Address* address, void* host, unsigned) {
  return call(__func__, [&] { *address = address_of_pinned(host); });
}
Result hipMemcpyAsync(Address to, Address from, std::size_t bytes, int kind, Handle stream) {
  return call(__func__, [&] {
    require(kind == vendor::copy_by_address, "the kind of copy is unknown");
    copy(to, from, bytes, stream);
  });
}

Result hipStreamCreateWithFlags(Handle* stream, unsigned flags) {
  return call(__func__, [&] { *stream = create_stream(flags); });
}
Result hipStreamDestroy(Handle stream) {
  return call(__func__, [&] { destroy(stream); }, false);
}
Result hipEventCreateWithFlags(Handle* event, unsigned flags) {
  return call(__func__, [&] { *event = create_event(flags); });
}
Result hipEventDestroy(Handle event) {
  return call(__func__, [&] { destroy(event); }, false);
}
Result hipEventRecord(Handle event, Handle stream) {
  return call(__func__, [&] { record_event(event, stream); });
}
Result hipEventQuery(Handle event) {
  return call(__func__, [&] { query_event(event); });
}
Result hipEventSynchronize(Handle event) {
  return call(__func__, [&] { wait_for_event(event); });
}

Result hipStreamBeginCapture(Handle stream, int) {
  return call(__func__, [&] { begin_capture(stream); });
}
Result hipStreamEndCapture(Handle stream, Handle* graph) {
  return call(__func__, [&] { *graph = end_capture(stream); });
}
Result hipGraphDestroy(Handle graph) {
  return call(__func__, [&] { destroy(graph); }, false);
}
Result hipGraphInstantiateWithFlags(Handle* instance, Handle graph, unsigned long long) {
  return call(__func__, [&] { *instance = instantiate_graph(graph); });
}
Result hipGraphExecDestroy(Handle instance) {
  return call(__func__, [&] { destroy(instance); }, false);
}
Result hipGraphLaunch(Handle instance, Handle stream) {
  return call(__func__, [&] { launch_graph(instance, stream); });
}

Result hipModuleLoadData(Handle* module, const void* image) {
  return call(__func__, [&] { *module = load_module(image); });
}
Result hipModuleUnload(Handle module) {
  return call(__func__, [&] { destroy(module); }, false);
}
Result hipModuleGetFunction(Handle* function, Handle module, const char* name) {
  return call(__func__, [&] { *function = find_function(module, name); });
}
Result hipModuleLaunchKernel(Handle function, unsigned x, unsigned y, unsigned z,
                             unsigned threads_x, unsigned threads_y, unsigned threads_z,
                             unsigned shared_bytes, Handle stream, void** parameters,
                             void** extra) {
  return call(__func__, [&] {
    launch(function, {x, y, z}, {threads_x, threads_y, threads_z}, shared_bytes, stream, parameters,
           extra);
  });
}

Result hiprtcVersion(int* major, int* minor) {
  return call(__func__, [&] { std::tie(*major, *minor) = std::pair(9, 0); });
}
const char* hiprtcGetErrorString(Result) { return "HIPRTC_ERROR"; }
Result hiprtcCreateProgram(Handle* program, const char* source, const char*, int, const char**,
                           const char**) {
  return create_program(program, source);
}
Result hiprtcDestroyProgram(Handle* program) { return destroy_program(program); }
Result hiprtcCompileProgram(Handle program, int count, const char** options) {
  return compile_program(program, count, options);
}
Result hiprtcGetProgramLogSize(Handle program, std::size_t* size) {
  return size_of_output(program, &Program::log, size);
}
Result hiprtcGetProgramLog(Handle program, char* bytes) {
  return read_output(program, &Program::log, bytes);
}
Result hiprtcGetCodeSize(Handle program, std::size_t* size) {
  return size_of_output(program, &Program::machine_code, size);
}
Result hiprtcGetCode(Handle program, char* bytes) {
  return read_output(program, &Program::machine_code, bytes);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
