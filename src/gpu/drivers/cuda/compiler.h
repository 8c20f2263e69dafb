#pragma once

#include <string>

#include <weft/kernel_source.h>

#include "gpu/drivers/cuda/api.h"

namespace weft::gpu::cuda {

/// NVRTC, or hipRTC, which copies its interface.
class CompilerApi {
 public:
  /// Looks for no NVRTC that is newer than `newest_major`. Throws if none can be loaded.
  CompilerApi(Vendor whose, int newest_major);

  static constexpr Result host_is_out_of_memory = 1;

  const Vendor vendor;

 private:
  Export bind(const char* nvidia, const char* amd) const;

  const Library library_;

 public:
  /// The two functions that read one of a program's outputs.
  struct Output {
    Call<Result(Handle, std::size_t*)> size;
    Call<Result(Handle, char*)> bytes;
  };

  const Call<Result(int*, int*)> version = bind("nvrtcVersion", "hiprtcVersion");
  const Call<const char*(Result)> error_text = bind("nvrtcGetErrorString", "hiprtcGetErrorString");
  const Call<Result(int*)> architecture_count = bind("nvrtcGetNumSupportedArchs", nullptr);
  const Call<Result(int*)> architectures = bind("nvrtcGetSupportedArchs", nullptr);
  const Call<Result(Handle*, const char*, const char*, int, const char**, const char**)> create =
      bind("nvrtcCreateProgram", "hiprtcCreateProgram");
  const Call<Result(Handle*)> destroy = bind("nvrtcDestroyProgram", "hiprtcDestroyProgram");
  const Call<Result(Handle, int, const char**)> compile =
      bind("nvrtcCompileProgram", "hiprtcCompileProgram");
  const Output log = {bind("nvrtcGetProgramLogSize", "hiprtcGetProgramLogSize"),
                      bind("nvrtcGetProgramLog", "hiprtcGetProgramLog")};
  const Output machine_code = {bind("nvrtcGetCUBINSize", "hiprtcGetCodeSize"),
                               bind("nvrtcGetCUBIN", "hiprtcGetCode")};
  const Output ptx = {bind("nvrtcGetPTXSize", nullptr), bind("nvrtcGetPTX", nullptr)};
  /// Since NVRTC 13.3.
  const Output tile_ir = {library_.find("nvrtcGetTileIRSize"), library_.find("nvrtcGetTileIR")};
};

/// Compiles for one architecture, such as sm_90 or gfx1100. It needs no device.
class Compiler {
 public:
  /// Throws if the architecture is older than all that NVRTC knows.
  Compiler(const CompilerApi& api, std::string architecture);

  /// As `Driver::compiler`.
  std::string identity() const;
  /// The compute capability that it compiles for, such as 90. It is older than the one asked for if
  /// NVRTC does not know that.
  int level() const { return level_; }

  struct Code {
    std::string bytes;
    bool is_ptx = false;
  };

  /// Machine code if the compiler gives any, and otherwise PTX or Tile IR.
  Code compile(const KernelSource& source) const;

 private:
  void check(Result result, const char* name) const;
  std::string read(Handle program, const CompilerApi::Output& output) const;
  std::vector<std::string> options_for(const KernelSource& source) const;

  const CompilerApi& api_;
  std::string name_;  // With the version.
  std::string target_;
  int level_ = 0;
  bool has_tiles_ = false;
};

}  // namespace weft::gpu::cuda
