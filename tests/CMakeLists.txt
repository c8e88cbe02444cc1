find_package(GTest REQUIRED)
find_package(Threads REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_executable(tierline-tests ${sources})
target_include_directories(tierline-tests PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(tierline-tests PRIVATE tierline_cli GTest::gmock GTest::gtest_main Threads::Threads)
target_compile_definitions(tierline-tests PRIVATE TIERLINE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
if(CURL_FOUND)
  target_compile_definitions(tierline-tests PRIVATE TIERLINE_HAS_CURL)
endif()
# Optimizing GoogleTest's macros takes far longer than the tests do.
target_compile_options(tierline-tests PRIVATE -O0)
tierline_unify(tierline-tests)
gtest_discover_tests(tierline-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

add_test(NAME Modules.IncludeOnlyThoseAbove
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}/src/tierline" -P "${CMAKE_CURRENT_SOURCE_DIR}/check_layers.cmake")
add_test(NAME Program.ExplainsAPreset COMMAND tierline explain llama-3.1-8b --device h100-sxm)
set_tests_properties(Program.ExplainsAPreset PROPERTIES PASS_REGULAR_EXPRESSION "Decode is limited by HBM3")
