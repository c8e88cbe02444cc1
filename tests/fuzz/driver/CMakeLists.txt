target_compile_options(tierline_options INTERFACE -fsanitize=fuzzer-no-link)
add_executable(tierline-fuzz main.cpp ../targets.cpp)
target_include_directories(tierline-fuzz PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(tierline-fuzz PRIVATE tierline_gpu_backend tierline_cli -fsanitize=fuzzer)
