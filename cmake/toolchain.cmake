# How weft runs the compiler and the linker when it is the top-level project.
include(CheckLinkerFlag)

# These link a program many times as fast as the default linker does.
foreach(linker mold lld)
  check_linker_flag(CXX -fuse-ld=${linker} WEFT_HAS_${linker})
  if(WEFT_HAS_${linker})
    add_link_options(-fuse-ld=${linker})
    break()
  endif()
  unset(WEFT_HAS_${linker} CACHE)  # It may be installed later.
endforeach()

# By default GCC collects its garbage from 128 MiB on, which a batch of sources soon reaches.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=700000>)

# Ninja starts a compiler on every core. Where cores are many and memory is scarce, fewer must do.
block()
  set(mib_per_compiler 1500)
  cmake_host_system_information(RESULT mib QUERY TOTAL_PHYSICAL_MEMORY)

  # A container may have less than its machine.
  if(EXISTS /sys/fs/cgroup/memory.max)
    file(STRINGS /sys/fs/cgroup/memory.max container_bytes REGEX "^[0-9]+$")
    if(container_bytes)
      math(EXPR container_mib "${container_bytes} >> 20")
      if(container_mib LESS mib)
        set(mib ${container_mib})
      endif()
    endif()
  endif()

  math(EXPR jobs "${mib} / ${mib_per_compiler}")
  if(jobs LESS 1)
    set(jobs 1)
  endif()
  set_property(GLOBAL APPEND PROPERTY JOB_POOLS weft_compilers=${jobs})
endblock()
set(CMAKE_JOB_POOL_COMPILE weft_compilers)
