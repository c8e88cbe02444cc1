# Each library is the system's where that is present, and otherwise a pinned release, which is built in.
# FETCHCONTENT_SOURCE_DIR_<NAME> names a folder that already holds one.
include(ExternalProject)
include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

macro(tierline_find)
  if(TIERLINE_SYSTEM_LIBRARIES)
    find_package(${ARGN} QUIET)
  endif()
endmacro()

# Leaves the release in `source`, without running its own CMake.
function(tierline_fetch name url sha256)
  message(NOTICE "Taking the pinned release of ${name}")
  FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${sha256} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
  set(source "${${name}_SOURCE_DIR}" PARENT_SCOPE)
endfunction()

function(tierline_headers target folder)
  add_library(${target} INTERFACE IMPORTED)
  set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${folder}")
endfunction()

# For a library in `source` that has a configure script. `goal` makes and installs it.
function(tierline_configured target library goal)
  set(prefix "${PROJECT_BINARY_DIR}/_deps/${library}")
  ExternalProject_Add(pinned_${library} SOURCE_DIR "${source}" PREFIX "${prefix}" CONFIGURE_COMMAND ${ARGN} "--prefix=${prefix}"
    "--libdir=${prefix}/lib" BUILD_COMMAND "" INSTALL_COMMAND make ${goal} BUILD_BYPRODUCTS "${prefix}/lib/lib${library}.a"
    LOG_CONFIGURE ON LOG_INSTALL ON LOG_OUTPUT_ON_FAILURE ON)
  file(MAKE_DIRECTORY "${prefix}/include")
  tierline_headers(${target} "${prefix}/include")
  target_link_libraries(${target} INTERFACE "${prefix}/lib/lib${library}.a" Threads::Threads ${CMAKE_DL_LIBS})
  add_dependencies(${target} pinned_${library})
endfunction()

find_package(Threads REQUIRED)
tierline_find(PkgConfig)

tierline_find(CLI11)
if(NOT TARGET CLI11::CLI11)
  tierline_fetch(cli11 https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz
    26291377e892ba0e5b4972cdfd4a2ab3bf53af8dac1f4ea8fe0d1376b625c8cb)
  tierline_headers(CLI11::CLI11 "${source}/include")
endif()

tierline_find(Eigen3 3.4 NO_MODULE)
if(NOT TARGET Eigen3::Eigen)
  tierline_fetch(eigen https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.bz2
    b4c198460eba6f28d34894e3a5710998818515104d6e74e5cc331ce31e46e626)
  tierline_headers(Eigen3::Eigen "${source}")
endif()

tierline_find(fmt 9)
if(NOT TARGET fmt::fmt)
  tierline_fetch(fmt https://github.com/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz
    5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2)
  add_library(pinned_fmt STATIC "${source}/src/format.cc")
  target_include_directories(pinned_fmt SYSTEM PUBLIC "${source}/include")
  add_library(fmt::fmt ALIAS pinned_fmt)
  tierline_headers(fmt::fmt-header-only "${source}/include")
  target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY)
endif()

tierline_find(hwy 1.0.3)
if(NOT TARGET hwy::hwy)
  tierline_fetch(highway https://github.com/google/highway/archive/refs/tags/1.0.3.tar.gz
    566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e)
  add_library(pinned_hwy STATIC "${source}/hwy/aligned_allocator.cc" "${source}/hwy/per_target.cc" "${source}/hwy/print.cc"
    "${source}/hwy/targets.cc")
  target_include_directories(pinned_hwy SYSTEM PUBLIC "${source}")
  add_library(hwy::hwy ALIAS pinned_hwy)
endif()

tierline_find(nlohmann_json 3.10)
if(NOT TARGET nlohmann_json::nlohmann_json)
  tierline_fetch(json https://github.com/nlohmann/json/archive/refs/tags/v3.11.2.tar.gz
    d69f9deb6a75e2580465c6c4c5111b89c4dc2fa94e3a85fcd2ffcd9a143d9273)
  tierline_headers(nlohmann_json::nlohmann_json "${source}/include")
endif()

tierline_find(tomlplusplus)
if(NOT TARGET tomlplusplus::tomlplusplus)
  tierline_fetch(tomlplusplus https://github.com/marzer/tomlplusplus/archive/v3.3.0.tar.gz
    fc1a5eb410f3c67e90e5ad1264a1386d020067cfb01b633cc8c0441789aa6cf2)
  tierline_headers(tomlplusplus::tomlplusplus "${source}/include")
endif()

if(TIERLINE_SYSTEM_LIBRARIES)
  find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h)
endif()
if(NOT RAPIDJSON_INCLUDE_DIR)
  tierline_fetch(rapidjson https://github.com/Tencent/rapidjson/archive/v1.1.0.tar.gz
    bf7ced29704a1e696fbccf2a2b4ea068e7774fa37f6d7dd4039d0787f8bed98e)
  set(RAPIDJSON_INCLUDE_DIR "${source}/include")
endif()

tierline_find(ZLIB)
if(NOT TARGET ZLIB::ZLIB)
  tierline_fetch(zlib https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
    9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23)
  tierline_configured(ZLIB::ZLIB z install env "CFLAGS=-O3 -fPIC" "${source}/configure" --static)
endif()

tierline_find(OpenSSL COMPONENTS Crypto)
if(NOT TARGET OpenSSL::Crypto)
  tierline_fetch(openssl https://github.com/openssl/openssl/releases/download/openssl-3.0.22/openssl-3.0.22.tar.gz
    67ebca7e50d17383028045486653492195b83db95f8558709701bb47b5c1ef81)
  tierline_configured(OpenSSL::Crypto crypto install_dev "${source}/config" no-shared no-tests no-module -fPIC)
endif()

if(PkgConfig_FOUND)
  pkg_check_modules(hwloc QUIET IMPORTED_TARGET hwloc>=2.0)
  pkg_check_modules(cpp_httplib QUIET IMPORTED_TARGET GLOBAL cpp-httplib)
endif()
if(NOT TARGET PkgConfig::hwloc)
  tierline_fetch(hwloc https://download.open-mpi.org/release/hwloc/v2.9/hwloc-2.9.0.tar.bz2
    2070e963596a2421b9af8eca43bdec113ee1107aaf7ccb475d4d3767a8856887)
  tierline_configured(PkgConfig::hwloc hwloc install "${source}/configure" --enable-static --disable-shared --with-pic
    --disable-io --disable-libxml2 --disable-libudev --disable-cairo)
endif()

tierline_find(httplib)
if(TARGET PkgConfig::cpp_httplib AND NOT TARGET httplib::httplib)
  add_library(httplib::httplib ALIAS PkgConfig::cpp_httplib)
elseif(NOT TARGET httplib::httplib)
  tierline_fetch(httplib https://github.com/yhirose/cpp-httplib/archive/refs/tags/v0.11.4.zip
    9d884bee50ded17de3a51d673bb9c2d7d11f101c595b0891830ba9d02e0cc368)
  tierline_headers(httplib::httplib "${source}")
endif()

# Without these, only downloads and the probe of several hosts are missing.
if(TIERLINE_DOWNLOADS)
  find_package(CURL 7.62)
endif()
if(TIERLINE_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
