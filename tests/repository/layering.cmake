# Each folder of src/ includes only from itself and from the layers below it, and the public headers
# include only each other and the standard library.
#
#   cmake -DROOT=<the repository> -P layering.cmake
cmake_minimum_required(VERSION 3.25)

# From the bottom up. Folders that share a layer do not include each other.
set(layers core tile "cpu gpu" dispatch ops autograd plan nn optim "io distributed")

set(height 0)
foreach(layer ${layers})
  separate_arguments(folders UNIX_COMMAND ${layer})
  foreach(folder ${folders})
    set(height_of_${folder} ${height})
  endforeach()
  math(EXPR height "${height} + 1")
endforeach()

# A public header belongs to the layer that it is named after, or to one of these, or else to core.
set(owner_of_threads cpu)
set(owner_of_op dispatch)
set(owner_of_grad_mode dispatch)
set(owner_of_index ops)
set(owner_of_weft io)

# Sets `paths` to what a file includes, with the quotes or angle brackets.
function(read_includes file)
  file(READ ${ROOT}/${file} text)
  string(REGEX MATCHALL "#[ ]*include[ ]*[<\"][^>\"]+[>\"]" found "${text}")
  list(TRANSFORM found REPLACE "^#[ ]*include[ ]*" "")
  set(paths ${found} PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE sources RELATIVE ${ROOT} ${ROOT}/src/*.h ${ROOT}/src/*.cpp)
file(GLOB_RECURSE public_headers RELATIVE ${ROOT} ${ROOT}/include/*.h)
if(NOT sources OR NOT public_headers)
  message(FATAL_ERROR "ROOT must name the repository, but is '${ROOT}'")
endif()

foreach(file ${sources})
  string(REGEX REPLACE "^src/([^/]+).*" "\\1" folder ${file})
  if(NOT DEFINED height_of_${folder})
    message(SEND_ERROR "${file} is in no layer")
    continue()
  endif()
  read_includes(${file})
  foreach(path ${paths})
    if(path MATCHES "^<weft/([a-z_]+)")
      set(owner ${CMAKE_MATCH_1})
      if(DEFINED owner_of_${owner})
        set(owner ${owner_of_${owner}})
      elseif(NOT DEFINED height_of_${owner})
        set(owner core)
      endif()
    elseif(path MATCHES "^\"([^/]+)")
      set(owner ${CMAKE_MATCH_1})
    elseif(path MATCHES "^<([a-z]+)/" AND DEFINED height_of_${CMAKE_MATCH_1})
      set(owner ${CMAKE_MATCH_1})
    else()
      continue()
    endif()
    if(NOT owner STREQUAL folder AND NOT height_of_${owner} LESS height_of_${folder})
      message(SEND_ERROR "${file} includes ${path}, which is not in a layer below ${folder}")
    endif()
  endforeach()
endforeach()

foreach(file ${public_headers})
  read_includes(${file})
  list(FILTER paths EXCLUDE REGEX "^<(weft/.+|[a-z_]+)>$")
  foreach(path ${paths})
    message(SEND_ERROR "${file} includes ${path}, which is neither weft's nor a standard header")
  endforeach()
endforeach()
