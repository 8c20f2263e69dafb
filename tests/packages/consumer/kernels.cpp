// Succeeds if the PTX that was embedded holds the text that is its argument.

#include <weft/kernel_source.h>

// weft_kernels/scale.h declares it too, but exists only in the consumer's build.
namespace weft_kernels {
weft::KernelSource scale();
}

int main(int count, char** words) {
  return count == 2 && weft_kernels::scale().code.find(words[1]) != std::string::npos ? 0 : 1;
}
