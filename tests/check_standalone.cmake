# Fails if PROGRAM needs any library but the C library's own.
cmake_minimum_required(VERSION 3.22)

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "${PROGRAM}" RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^lib(c|m|dl|rt|pthread)\\.so" "^ld-linux")
if(libraries)
  message(FATAL_ERROR "${PROGRAM} needs ${libraries}")
endif()
