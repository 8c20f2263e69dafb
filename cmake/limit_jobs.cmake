# Ninja starts a compiler on every core. Where cores are many and memory is scarce, fewer must do.
block()
  set(mib_per_compiler 1200)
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
