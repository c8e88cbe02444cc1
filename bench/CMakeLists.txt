find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tierline-bench ${sources})
target_include_directories(tierline-bench PRIVATE "${PROJECT_SOURCE_DIR}/tests") # for its file writers
target_link_libraries(tierline-bench PRIVATE tierline_sweep tierline_train benchmark::benchmark_main)
