#include "gpu/drivers/cuda/module.h"

#include "core/fail.h"

namespace weft::gpu::cuda {
namespace {

class LoadedModule final : public Driver::Module {
 public:
  LoadedModule(const PrimaryContext& context, const std::string& binary)
      : context_(context),
        object_(context.create(api_.load_module, api_.unload_module, binary.c_str())),
        is_tile_ir_(binary.starts_with("\x7FTileIR")) {}

  std::unique_ptr<Driver::Kernel> kernel(const std::string& entry) override {
    auto function = std::make_unique<Function>();
    const Result result =
        context_.attempt(api_.find_function, &function->handle, object_.get(), entry.c_str());
    if (result == not_found) return nullptr;
    api_.check(result, api_.find_function.name);
    // How the driver lays out a tile kernel's parameters is not documented.
    if (api_.describe_parameter && !is_tile_ir_)
      function->argument_bytes = end_of(function->handle);
    return function;
  }

 private:
  std::size_t end_of(Handle function) const {
    std::size_t end = 0;
    for (std::size_t i = 0;; ++i) {
      std::size_t offset = 0;
      std::size_t size = 0;
      const Result result = context_.attempt(api_.describe_parameter, function, i, &offset, &size);
      if (result == invalid_value) return end;
      api_.check(result, api_.describe_parameter.name);
      end = offset + size;
    }
  }

  const PrimaryContext& context_;
  const Api& api_ = context_.api();
  PrimaryContext::Object object_;
  bool is_tile_ir_;
};

}  // namespace

std::unique_ptr<Driver::Module> load_module(const PrimaryContext& context,
                                            const std::string& binary) {
  return std::make_unique<LoadedModule>(context, binary);
}

std::string assemble(const PrimaryContext& context, const std::string& ptx) {
  const Api& api = context.api();
  std::string log(std::size_t{16} << 10, '\0');
  std::array options = {jit_error_log, jit_error_log_size};
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size())};
  Handle created = nullptr;
  context.call(api.create_link, options.size(), options.data(), values.data(), &created);
  const PrimaryContext::Object link(created, {&context, &api.destroy_link});

  std::string text = ptx.substr(0, ptx.find('\0'));
  Result result = context.attempt(api.add_to_link, created, jit_input_ptx, text.data(),
                                  text.size() + 1, "kernel.ptx", 0, nullptr, nullptr);
  void* cubin = nullptr;
  std::size_t size = 0;
  if (result == success) result = context.attempt(api.complete_link, created, &cubin, &size);
  if (result != success && log[0] != '\0') {
    fail(ErrorKind::compile, "the PTX does not compile:\n{}", log.c_str());
  }
  api.check(result, "compiling PTX");
  return {static_cast<const char*>(cubin), size};
}

}  // namespace weft::gpu::cuda
