# For weft_add_cuda_kernels. In the current folder, turns NAME.ptx into NAME.cpp.
#
#   cmake -DNAME=<name> -P weft-embed-ptx.cmake

# As numbers, no text of the user's can end the literal.
file(READ ${NAME}.ptx bytes HEX)
string(REGEX REPLACE "(................................)" "\\1\n" bytes "${bytes}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${bytes}")
file(WRITE ${NAME}.cpp "#include <weft_kernels/${NAME}.h>

weft::KernelSource weft_kernels::${NAME}() {
  static const unsigned char ptx[] = {
${bytes}};
  return {weft::Language::ptx, std::string(reinterpret_cast<const char*>(ptx), sizeof ptx)};
}
")

# nvcc escapes the spaces in what a file depends on, but not in the name that it is given for it.
string(REPLACE " " "\\ " output "${CMAKE_CURRENT_BINARY_DIR}/${NAME}.cpp")
file(READ ${NAME}.d dependencies)
string(REPLACE "weft_output :" "${output} :" dependencies "${dependencies}")
file(WRITE ${NAME}.d "${dependencies}")
