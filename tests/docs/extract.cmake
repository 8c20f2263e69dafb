# Writes the ```cpp blocks of the Markdown file PAGE as one program, OUTPUT.
#
# A block with its own `int main()` stands alone, in a namespace. Any other block is statements,
# which see weft's names and the variables of the blocks before them. Compile errors point at the
# page's lines.

file(READ ${PAGE} rest)
set(rest "\n${rest}")
set(line 0)
set(count 0)
set(includes "#include <weft/weft.h>\n\n#include <iostream>\n")

# Moves `rest` past the first `marker`, and leaves what came before that in `passed`.
function(advance marker)
  string(FIND "${rest}" "${marker}" position)
  if(position EQUAL -1)
    message(FATAL_ERROR "${PAGE}:${line}: this block has no end")
  endif()
  string(SUBSTRING "${rest}" 0 ${position} before)
  string(LENGTH "${before}${marker}" length)
  string(SUBSTRING "${rest}" ${length} -1 after)
  string(REGEX REPLACE "[^\n]" "" newlines "${before}${marker}")
  string(LENGTH "${newlines}" lines)
  math(EXPR lines "${line} + ${lines}")
  set(passed "${before}" PARENT_SCOPE)
  set(rest "${after}" PARENT_SCOPE)
  set(line ${lines} PARENT_SCOPE)
endfunction()

while(rest MATCHES "\n```cpp\n")
  advance("\n```cpp\n")
  set(origin "#line ${line} \"${PAGE}\"")
  advance("\n```")

  string(REGEX MATCHALL "#include [^\n]*" found "${passed}")
  foreach(include ${found})
    string(APPEND includes "${include}\n")
  endforeach()
  string(REGEX REPLACE "#include [^\n]*" "" block "${passed}")

  if(block MATCHES "int main\\(\\)")
    # Outside the global namespace, main may not end without returning a value.
    math(EXPR count "${count} + 1")
    string(REPLACE "int main()" "void run()" block "${block}")
    string(REPLACE "\n  return 0;\n}" "\n\n}" block "${block}")
    string(APPEND programs "namespace program_${count} {\n${origin}\n${block}\n}\n")
    string(APPEND calls "program_${count}::run();\n")
  else()
    string(APPEND statements "{\n${origin}\n${block}\n")
    string(APPEND closers "}")
  endif()
endwhile()

file(WRITE ${OUTPUT} "${includes}\n${programs}\nint main() {\n${calls}using namespace weft;\n"
                     "${statements}${closers}\n}\n")
