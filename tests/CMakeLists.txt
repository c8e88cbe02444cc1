find_package(Boost REQUIRED CONFIG COMPONENTS context)
find_package(GTest REQUIRED)
include(GoogleTest)

# The project's CUDA code, built by the C++ compiler to run on the CPU.
add_library(tierline_fake_nvml MODULE emulator/fake_nvml.cpp)
add_library(tierline_emulator OBJECT emulator/project_code.cpp emulator/ptx.cpp emulator/runtime.cpp
  emulator/threads.cpp)
target_include_directories(tierline_emulator PUBLIC emulator "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(tierline_emulator PUBLIC tierline_options Boost::context
  INTERFACE $<TARGET_OBJECTS:tierline_gpu> tierline_kernels)
target_compile_options(tierline_emulator PRIVATE -O2 -fno-strict-aliasing -Wno-unknown-pragmas)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER sources EXCLUDE REGEX "/emulator/[^/]*$")
add_executable(tierline-tests ${sources})
target_include_directories(tierline-tests PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(tierline-tests PRIVATE tierline_emulator tierline_refit tierline_check tierline_profile hwy::hwy GTest::gmock GTest::gtest_main Threads::Threads)
target_compile_definitions(tierline-tests PRIVATE TIERLINE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  TIERLINE_BINARY_DIR="$<TARGET_FILE_DIR:tierline>" TIERLINE_FAKE_NVML="$<TARGET_FILE:tierline_fake_nvml>")
add_dependencies(tierline-tests tierline tierline_fake_nvml)
if(CURL_FOUND)
  target_compile_definitions(tierline-tests PRIVATE TIERLINE_HAS_CURL)
endif()
# CUDA's own calculator is the oracle for occupancy. It is a header that needs no GPU.
find_path(CUDA_OCCUPANCY_DIR cuda_occupancy.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} /usr/local/cuda/include)
if(CUDA_OCCUPANCY_DIR)
  configure_file("${CUDA_OCCUPANCY_DIR}/cuda_occupancy.h" oracle/cuda_occupancy.h COPYONLY)
  target_include_directories(tierline-tests SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/oracle")
endif()
# Optimizing GoogleTest's macros takes far longer than the tests do.
target_compile_options(tierline-tests PRIVATE -O0)
tierline_unify(tierline-tests)
gtest_discover_tests(tierline-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

add_test(NAME Modules.IncludeOnlyThoseAbove
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}/src/tierline" -P "${CMAKE_CURRENT_SOURCE_DIR}/check_layers.cmake")
add_test(NAME Program.ExplainsAPreset COMMAND tierline explain llama-3.1-8b --device h100-sxm)
set_tests_properties(Program.ExplainsAPreset PROPERTIES PASS_REGULAR_EXPRESSION "Decode is limited by HBM3")

add_executable(tierline-kernels-example "${PROJECT_SOURCE_DIR}/examples/kernels.cpp")
target_link_libraries(tierline-kernels-example PRIVATE tierline::kernels)
add_test(NAME Example.MultipliesThroughThePublicInterface COMMAND tierline-kernels-example)
set_tests_properties(Example.MultipliesThroughThePublicInterface PROPERTIES PASS_REGULAR_EXPRESSION "^8 16 -32")

if(TARGET tierline-mpi AND MPIEXEC_EXECUTABLE)
  add_test(NAME Program.ProbesTwoRanks COMMAND "${CMAKE_COMMAND}" "-DMPIEXEC=${MPIEXEC_EXECUTABLE}"
    "-DPROGRAM=$<TARGET_FILE:tierline>" -P "${CMAKE_CURRENT_SOURCE_DIR}/check_two_ranks.cmake")
  # Ranks spin while they wait, and crawl if they must share a core.
  set_tests_properties(Program.ProbesTwoRanks PROPERTIES RUN_SERIAL ON TIMEOUT 300)
endif()

# The real runtime, or its absence, on a machine that may or may not have a GPU.
add_test(NAME Program.SaysWhyThereIsNoGpu COMMAND tierline probe --on gpu --save unwritten.toml)
set_tests_properties(Program.SaysWhyThereIsNoGpu PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1
  PASS_REGULAR_EXPRESSION "error: --on gpu: .*(NVIDIA driver|without CUDA|CUDA cannot start)")
if(TARGET tierline-gpu-check AND NOT TIERLINE_SANITIZE)
  add_test(NAME GpuCheck.NeedsOnlyTheCLibrary COMMAND "${CMAKE_COMMAND}"
    "-DPROGRAM=$<TARGET_FILE:tierline-gpu-check>" -P "${CMAKE_CURRENT_SOURCE_DIR}/check_standalone.cmake")
endif()
