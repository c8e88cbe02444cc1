#pragma once

#include "tierline/profile/recording.hpp"

/// One reader for each format. Each starts at the line by which its format was recognized. `keys` is the
/// column_key() of a whole line.
namespace tierline {

bool starts_ncu_launch(std::string_view line);
KernelProfile read_ncu_text(LineReader& lines);
KernelProfile read_ncu_details(LineReader& lines, Warnings& warnings);
KernelProfile read_ncu_raw(LineReader& lines, Warnings& warnings);

DeviceTrace read_kineto(LineReader& lines, Warnings& warnings);

bool starts_nsys_table(std::string_view keys);
/// These two give a DeviceTrace where the table has real times of launches, and otherwise a KernelProfile.
Recording read_nsys(LineReader& lines, Warnings& warnings);
Recording read_rocprof(LineReader& lines, Warnings& warnings);

CompilerLog read_ptxas(LineReader& lines);

MemorySnapshot read_snapshot(ByteStream& bytes, Warnings& warnings);
OutOfMemory read_out_of_memory(LineReader& lines);

ServingRuns read_saved_runs(LineReader& lines, Warnings& warnings);
ServingRuns read_printed_runs(LineReader& lines, Warnings& warnings);
bool starts_llama_bench_table(std::string_view keys);
LlamaBench read_llama_bench(LineReader& lines, Warnings& warnings);

CollectiveLog read_nccl_tests(LineReader& lines);
CopyLog read_nvbandwidth_text(LineReader& lines);
CopyLog read_nvbandwidth_json(LineReader& lines);
bool starts_queried_device(std::string_view line);
DeviceQuery read_device_query(LineReader& lines);

MonitorLog read_smi_log(LineReader& lines, Warnings& warnings);
bool starts_out_of_memory(std::string_view line);
bool lists_benchmark_arguments(std::string_view line);
bool starts_smi_log(std::string_view line);
bool starts_server_metric(std::string_view line);
ServerMetrics read_server_metrics(LineReader& lines);

}  // namespace tierline
