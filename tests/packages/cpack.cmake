# Unpacks each package that cpack makes, and builds a program against it.
include(${CMAKE_CURRENT_LIST_DIR}/steps.cmake)

run(${CMAKE_CPACK_COMMAND} --config ${BUILD}/CPackConfig.cmake -B ${scratch}/packages)

file(GLOB archive ${scratch}/packages/*.tar.gz)
file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${scratch}/archive)
file(GLOB prefix ${scratch}/archive/weft-*)
consume(consumer -DCMAKE_PREFIX_PATH=${prefix})

find_program(has_dpkg dpkg-shlibdeps)
if(has_dpkg)
  file(GLOB package ${scratch}/packages/*.deb)
  run(dpkg-deb --extract ${package} ${scratch}/system)
  consume(consumer -DCMAKE_PREFIX_PATH=${scratch}/system/usr)
endif()
file(REMOVE_RECURSE ${scratch})
