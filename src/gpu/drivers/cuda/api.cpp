#include "gpu/drivers/cuda/api.h"

#include "core/fail.h"

namespace weft::gpu::cuda {
namespace {

Library load_driver(Vendor vendor) {
  if (vendor == Vendor::nvidia) return {"NVIDIA's driver", "WEFT_CUDA_LIBRARY", {"libcuda.so.1"}};
  return {
      "HIP 6 or later", "WEFT_HIP_LIBRARY",
      also_in_toolkit({"libamdhip64.so.7", "libamdhip64.so.6"}, "ROCM_PATH", "/opt/rocm", "lib")};
}

}  // namespace

Api::Api(Vendor whose) : vendor(whose), library_(load_driver(whose)) {}

Export Api::bind(const char* nvidia, const char* amd) const {
  const char* name = ByVendor<const char*>{nvidia, amd}[vendor];
  return name ? library_.require(name) : Export{};
}

void Api::check(Result result, const char* name) const {
  if (result == success) return;
  const auto describe = [&](const Call<Result(Result, const char**)>& lookup) {
    const char* text = nullptr;
    return lookup(result, &text) == success && text ? text : fmt::format("error {}", result);
  };
  fail(result == out_of_memory ? ErrorKind::out_of_memory : ErrorKind::device, "{} failed: {} ({})",
       name, describe(error_text), describe(error_name));
}

}  // namespace weft::gpu::cuda
