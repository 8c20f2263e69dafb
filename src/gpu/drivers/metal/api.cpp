#include "gpu/drivers/metal/api.h"

#include "core/fail.h"
#include "core/immortal.h"

namespace weft::gpu::metal {

const Api& Api::get() {
  static const Immortal<Api> api(
      Api{Library("Metal (macOS only)", "WEFT_METAL_LIBRARY",
                  {"/System/Library/Frameworks/Metal.framework/Metal"})});
  return *api;
}

Id to_string_object(const std::string& text) {
  Id string = send<"stringWithUTF8String:", Id>(Api::get().find_class("NSString"), text.c_str());
  if (!string) fail(ErrorKind::argument, "Metal takes only UTF-8 text");
  return string;
}

std::string from_string_object(Id string) {
  const char* text = string ? send<"UTF8String", const char*>(string) : nullptr;
  return text ? text : "";
}

std::string describe_error(Id error) {
  return error ? from_string_object(send<"localizedDescription", Id>(error)) : "no reason is given";
}

}  // namespace weft::gpu::metal
