# A module may include only the modules above it; tests/check_layers.cmake reads the order from here.
tierline_module(core USES fmt::fmt)
tierline_module(io USES tierline_core nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus ${CMAKE_DL_LIBS}
  PRIVATELY OpenSSL::Crypto ZLIB::ZLIB)
tierline_module(machine USES tierline_io)
tierline_module(model USES tierline_io)
tierline_module(profile USES tierline_io)
tierline_module(program USES tierline_machine)
tierline_module(lower USES tierline_model tierline_program)
tierline_module(ledger USES tierline_program)
tierline_module(engine USES tierline_lower)
tierline_module(estimate USES tierline_ledger tierline_engine PRIVATELY Eigen3::Eigen Threads::Threads)
tierline_module(study USES tierline_estimate)
tierline_module(serve USES tierline_study tierline_profile)
tierline_module(sweep USES tierline_serve)
tierline_module(train USES tierline_study)
tierline_module(diagnose USES tierline_study tierline_profile)
tierline_module(reconcile USES tierline_diagnose tierline_serve)
tierline_module(gate USES tierline_reconcile)
tierline_module(measure) # it calls core, which each program brings in a form of its own
tierline_module(kernels USES tierline_measure)
tierline_module(cpu USES tierline_measure tierline_core PRIVATELY hwy::hwy PkgConfig::hwloc Threads::Threads)
tierline_module(simd USES tierline_kernels tierline_cpu PRIVATELY hwy::hwy)
tierline_module(gpu OBJECTS USES tierline_kernels)
tierline_module(probe USES tierline_measure tierline_machine)
tierline_module(bench USES tierline_study tierline_kernels)
tierline_module(report USES tierline_sweep tierline_train tierline_gate tierline_probe tierline_bench)
tierline_module(cli USES tierline_report tierline_simd PRIVATELY CLI11::CLI11 httplib::httplib)
tierline_module(refit USES tierline_cli)
tierline_module(check USES tierline_report)
if(MPI_CXX_FOUND)
  tierline_module(mpi USES tierline_cli MPI::MPI_CXX)
endif()

target_include_directories(tierline_io SYSTEM PRIVATE "${RAPIDJSON_INCLUDE_DIR}")
if(CURL_FOUND)
  # Only its headers: the library is loaded at the first download, so that nothing else waits for it.
  target_include_directories(tierline_io SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
  target_compile_definitions(tierline_io PRIVATE TIERLINE_HAS_CURL)
endif()
target_compile_definitions(tierline_cli PRIVATE TIERLINE_VERSION="${PROJECT_VERSION}")
tierline_embed(tierline_machine embedded_devices devices)
tierline_embed(tierline_machine embedded_device_families families)
tierline_embed(tierline_model embedded_presets models)
tierline_embed(tierline_engine embedded_engines engines)
tierline_embed(tierline_reconcile embedded_scripts scripts)
tierline_embed(tierline_report embedded_web_files web "${PROJECT_SOURCE_DIR}/docs/glossary.md")
tierline_embed(tierline_cli embedded_completions completion)
tierline_embed(tierline_estimate embedded_calibration calibration)

# Vectors of unknown length cannot be kept in arrays, and nothing that runs a model stops at SSSE3.
set(unused_targets "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV|HWY_SSSE3)")
target_compile_definitions(tierline_cpu PRIVATE "${unused_targets}"
  "TIERLINE_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
target_compile_definitions(tierline_simd PRIVATE "${unused_targets}" HWY_WANT_AVX3_DL)
# A probe that was built for debugging would measure the compiler.
set_source_files_properties(cpu/probe_kernels.cpp cpu/native_peaks.cpp cpu/rig.cpp PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(simd/loops.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Each program chooses what stands behind gpu/survey.hpp: CUDA, its absence, or in the tests an emulator.
add_library(tierline_gpu_backend INTERFACE)
if(CMAKE_CUDA_COMPILER)
  # nvcc gets only what has kernels, since it stumbles over parts of C++20.
  file(GLOB kernel_sources CONFIGURE_DEPENDS gpu/cuda/*.cu)
  add_library(tierline_cuda_kernels OBJECT ${kernel_sources})
  tierline_cuda_options(tierline_cuda_kernels)
  add_library(tierline_cuda OBJECT gpu/cuda/blas.cpp gpu/cuda/runtime.cpp)
  target_link_libraries(tierline_cuda PRIVATE tierline_options CUDA::toolkit)
  tierline_unify(tierline_cuda)
  target_link_libraries(tierline_gpu_backend INTERFACE
    $<TARGET_OBJECTS:tierline_gpu> $<TARGET_OBJECTS:tierline_cuda> $<TARGET_OBJECTS:tierline_cuda_kernels>
    tierline_kernels CUDA::cudart_static)
else()
  add_library(tierline_no_cuda OBJECT gpu/absent.cpp)
  target_link_libraries(tierline_no_cuda PRIVATE tierline_options)
  target_link_libraries(tierline_gpu_backend INTERFACE $<TARGET_OBJECTS:tierline_no_cuda>)
endif()

add_executable(tierline cli/main.cpp)
target_link_libraries(tierline PRIVATE tierline_gpu_backend tierline_cli)
add_custom_target(programs DEPENDS tierline)

# What find_package(tierline) gives: all that include/tierline/ declares, with no other library to find.
add_library(tierline_library SHARED api/ask.cpp $<TARGET_OBJECTS:tierline_simd> $<TARGET_OBJECTS:tierline_kernels>)
target_link_libraries(tierline_library PRIVATE tierline_gpu_backend tierline_cli)
target_link_options(tierline_library PRIVATE LINKER:--exclude-libs,ALL)
target_include_directories(tierline_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(tierline_library INTERFACE cxx_std_20)
set_target_properties(tierline_library PROPERTIES OUTPUT_NAME tierline EXPORT_NAME tierline VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_library(tierline::tierline ALIAS tierline_library)
add_library(tierline::kernels ALIAS tierline_simd)

if(TIERLINE_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_core NB_SUPPRESS_WARNINGS python/bindings.cpp)
  target_link_libraries(_core PRIVATE tierline_gpu_backend tierline_cli)
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
  target_compile_definitions(_core PRIVATE TIERLINE_VERSION="${PROJECT_VERSION}")
  add_dependencies(programs _core)
endif()
if(NOT SKBUILD)
  add_dependencies(programs tierline_library)
endif()

add_executable(tierline-refit refit/main.cpp)
target_link_libraries(tierline-refit PRIVATE tierline_gpu_backend tierline_refit)

if(MPI_CXX_FOUND)
  add_executable(tierline-mpi mpi/main.cpp)
  target_link_libraries(tierline-mpi PRIVATE tierline_gpu_backend tierline_mpi)
  add_dependencies(programs tierline-mpi)
  if(CMAKE_CUDA_COMPILER)
    find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  endif()
  if(CMAKE_CUDA_COMPILER AND NCCL_INCLUDE_DIR)
    target_include_directories(tierline_mpi SYSTEM PRIVATE "${NCCL_INCLUDE_DIR}" ${CUDAToolkit_INCLUDE_DIRS})
    target_compile_definitions(tierline_mpi PRIVATE TIERLINE_HAS_NCCL)
  endif()
endif()

if(CMAKE_CUDA_COMPILER)
  # It must run where there is only the C library. So it has a copy of the few sources that use fmt, built with
  # the header-only form, and measure and gpu do not use fmt at all.
  file(GLOB core_sources CONFIGURE_DEPENDS core/*.cpp)
  add_executable(tierline-gpu-check check/main.cpp check/gpu_check.cpp ${core_sources} io/file.cpp
    machine/machine.cpp report/fields.cpp report/render_programs.cpp report/report.cpp report/survey_evidence.cpp
    report/survey_tables.cpp)
  target_link_libraries(tierline-gpu-check PRIVATE tierline_gpu_backend fmt::fmt-header-only nlohmann_json::nlohmann_json)
  target_compile_options(tierline-gpu-check PRIVATE -O1)
  target_link_options(tierline-gpu-check PRIVATE -static-libstdc++ -static-libgcc -Wl,--gc-sections)
  set_target_properties(tierline-gpu-check PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_dependencies(programs tierline-gpu-check)
endif()
