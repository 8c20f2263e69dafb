# Builds and installs the last commit with nothing but what environment.yml provides.
include(${CMAKE_CURRENT_LIST_DIR}/steps.cmake)

run(git clone --quiet ${root} ${scratch}/weft)
run(micromamba create --yes --quiet --prefix ${scratch}/environment --file ${scratch}/weft/environment.yml)
execute_process(WORKING_DIRECTORY ${scratch} COMMAND_ERROR_IS_FATAL ANY
  COMMAND micromamba run --prefix ${scratch}/environment sh -ec [[
    export CMAKE_PREFIX_PATH=$CONDA_PREFIX
    cmake -S weft -B weft/build -G Ninja -DWEFT_BUILD_TESTS=OFF -DWEFT_BUILD_PROGRAMS=OFF \
      -DWEFT_MPI=OFF -DCMAKE_IGNORE_PREFIX_PATH="/usr;/usr/local;/"
    cmake --build weft/build -- -k 0
    cmake --install weft/build --prefix "$CONDA_PREFIX"
    cmake -S consumer -B build -G Ninja -DWITH_COMPONENTS=ON
    cmake --build build --target consumer components
    build/consumer
    build/components weft/tests/models/data/gpt2]])
file(REMOVE_RECURSE ${scratch})
