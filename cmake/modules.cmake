# Options that every target of the project is compiled with.
add_library(tierline_options INTERFACE)
target_include_directories(tierline_options INTERFACE "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
target_compile_options(tierline_options INTERFACE
  -Wall -Wextra -Wpedantic -Wconversion -Wshadow
  -Wno-sign-conversion
  -Wno-missing-field-initializers # designated initializers leave defaults unsaid on purpose
  -ffp-contract=off               # the same input gives the same digits on every processor
  -fno-semantic-interposition     # code for a shared library is inlined as well as any
  $<$<BOOL:${TIERLINE_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  target_compile_options(tierline_options INTERFACE -Wno-restrict) # false alarms in std::string: GCC bug 105329
endif()
if(TIERLINE_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  if(TIERLINE_SANITIZE STREQUAL "quick") # without the checks that take longest to compile
    list(APPEND sanitizers -fno-sanitize=null,vptr,alignment,pointer-overflow,nonnull-attribute
      -fno-sanitize-address-use-after-scope)
  endif()
  target_compile_options(tierline_options INTERFACE ${sanitizers} -D_GLIBCXX_ASSERTIONS)
  target_link_options(tierline_options INTERFACE ${sanitizers})
endif()

# With CMAKE_UNITY_BUILD, which `make lint` and `make sanitize` use for speed, a target's sources are one
# translation unit. Clang's analyzer follows #included sources only from a file with this group's name.
function(tierline_unify target)
  get_target_property(sources ${target} SOURCES)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP UnifiedSource)
endfunction()

# tierline_module(<name> [OBJECTS] [USES <target>...] [PRIVATELY <target>...])
# Builds the sources in src/tierline/<name> as the library tierline_<name>, but for main.cpp and absent.cpp.
function(tierline_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "OBJECTS" "" "USES;PRIVATELY")
  file(GLOB sources CONFIGURE_DEPENDS "${name}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/(main|absent)\\.cpp$")
  if(module_OBJECTS)
    add_library(tierline_${name} OBJECT ${sources})
  else()
    add_library(tierline_${name} STATIC ${sources})
  endif()
  target_link_libraries(tierline_${name} PUBLIC tierline_options ${module_USES} PRIVATE ${module_PRIVATELY})
  tierline_unify(tierline_${name})
endfunction()

# tierline_embed(<target> <function> <folder> [<file>...])
# Compiles the files of data/<folder>, and any others, into <target>, where tierline::<function>() returns them.
function(tierline_embed target function folder)
  file(GLOB files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/data/${folder}/*" ${ARGN})
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp")
  set(script "${PROJECT_SOURCE_DIR}/cmake/embed.cmake")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DFUNCTION=${function}" "-DFILES=${files}" "-DOUTPUT=${output}" -P "${script}"
    DEPENDS ${files} "${script}"
    COMMENT "Embedding data/${folder}"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}")
endfunction()
