# Configures one folder without MPI and glslang, and then with them, as if they had been installed.
include(${CMAKE_CURRENT_LIST_DIR}/steps.cmake)

foreach(is_missing ON OFF)
  run(${CMAKE_COMMAND} -S ${root} -B ${scratch}/build ${toolchain} --log-level=WARNING
    -DWEFT_BUILD_TESTS=OFF -DWEFT_BUILD_PROGRAMS=OFF -DWEFT_BUILD_MODELS=OFF
    -DCMAKE_DISABLE_FIND_PACKAGE_MPI=${is_missing} -DCMAKE_DISABLE_FIND_PACKAGE_glslang=${is_missing})
  foreach(feature WEFT_MPI_ENABLED WEFT_VULKAN_ENABLED)
    load_cache(${BUILD} READ_WITH_PREFIX usual_ ${feature})
    load_cache(${scratch}/build READ_WITH_PREFIX now_ ${feature})
    if((is_missing AND now_${feature}) OR (NOT is_missing AND usual_${feature} AND NOT now_${feature}))
      message(FATAL_ERROR "${feature} is ${now_${feature}} where 'missing' is ${is_missing}")
    endif()
  endforeach()
endforeach()
file(REMOVE_RECURSE ${scratch})
