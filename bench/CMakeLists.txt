find_package(benchmark REQUIRED)

add_executable(tierline-bench pricing_bench.cpp)
target_link_libraries(tierline-bench PRIVATE tierline_study benchmark::benchmark_main)
