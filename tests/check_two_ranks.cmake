# Runs PROGRAM's probe under MPIEXEC with two ranks on this machine, and reads its JSON.
cmake_minimum_required(VERSION 3.22)

# Open MPI's leave to run as root and on one core. Its own leaks are not ours to find.
set(ENV{OMPI_ALLOW_RUN_AS_ROOT} 1)
set(ENV{OMPI_ALLOW_RUN_AS_ROOT_CONFIRM} 1)
set(ENV{OMPI_MCA_rmaps_base_oversubscribe} 1)
set(ENV{PRTE_MCA_rmaps_default_mapping_policy} :oversubscribe)
set(ENV{ASAN_OPTIONS} detect_leaks=0)
set(probe "${MPIEXEC}" -n 2 "${PROGRAM}" probe --quick --on cpu --threads 1)

execute_process(COMMAND ${probe} --memory 4MiB --save two-ranks.toml --format json
  OUTPUT_VARIABLE report COMMAND_ERROR_IS_FATAL ANY)

function(expect pattern)
  string(JSON found GET "${report}" cluster ${ARGN})
  if(NOT found MATCHES "${pattern}")
    message(SEND_ERROR "${ARGN} is \"${found}\", which does not match ${pattern}")
  endif()
endfunction()
set(positive "^[0-9.]*[1-9]")
expect("${positive}" ranks 1 read_bytes_per_s)
expect("${positive}" ranks 1 link_bytes_per_s)
set(index 0)
foreach(name "message in a host" all-reduce all-gather reduce-scatter all-to-all)
  expect("^MPI ${name}$" links ${index} name)
  expect("^1048576$" links ${index} largest_bytes)
  expect("${positive}" links ${index} bytes_per_s)
  expect("^passed$" checks ${index} status)
  math(EXPR index "${index} + 1")
endforeach()
expect("^skipped$" checks 5 status)

# The other rank must not be left waiting for one that has refused its flags.
execute_process(COMMAND ${probe} --memory 1B RESULT_VARIABLE code ERROR_VARIABLE complaint)
if(NOT code EQUAL 2 OR NOT complaint MATCHES "is too little")
  message(SEND_ERROR "bad input ended with ${code}: ${complaint}")
endif()
