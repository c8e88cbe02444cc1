#include "support/profiles.hpp"

namespace tierline::test {
namespace {

TEST(Logs, SavedAndPrintedServingRunsAgreeAndKeepTheirTextToThemselves) {
  const Json saved = inspected(
      R"({"model_id": "/home/ada/llama", "request_rate": 10.125, "completed": 1000, "duration": 200, "request_throughput": 5,
          "total_output_tokens": 100000, "output_throughput": 500.5, "generated_texts": ["a secret"], "mean_ttft_ms": 30000,
          "p99_ttft_ms": 90000, "mean_tpot_ms": 20}
         {"request_rate": Infinity, "completed": 9, "num_prompts": 10, "output_throughput": 1})");
  const Json printed = inspected(R"(Traffic request rate: 10.125
============ Serving Benchmark Result ============
Successful requests:                     1000
Benchmark duration (s):                  200.00
Total generated tokens:                  100000
Request throughput (req/s):              5.00
Output token throughput (tok/s):         500.50
Peak output token throughput (tok/s):    900.00
Mean TTFT (ms):                          30000.00
P99 TTFT (ms):                           90000.00
Mean TPOT (ms):                          20.00
==================================================
)");
  for (const char* field :
       {"completed", "offered_requests_per_s", "output_tokens_per_s", "mean_ttft_s", "mean_tpot_s"})
    EXPECT_EQ(saved["runs"][0][field], printed["runs"][0][field]) << field;
  EXPECT_EQ(printed["runs"][0]["mean_ttft_s"], 30);
  EXPECT_THAT(kinds_found(saved), ElementsAre("overload", "failed-requests"));
  EXPECT_EQ(saved["runs"][0]["model"], "llama");
  EXPECT_THAT(saved.dump(), AllOf(Not(HasSubstr("ada")), Not(HasSubstr("secret"))));
  EXPECT_EQ(
      inspected(R"({"avg_latency": 1.5, "latencies": [1, 2], "percentiles": {"99": 2}})")["runs"][0]
                                                                                         ["p99_latency_s"],
      2);
}

TEST(Logs, EachFormOfLlamaBenchGivesTheSameRuns) {
  const std::string object =
      R"({{"model_filename": "/home/ada/m.gguf", "model_type": "m 1B", "model_size": 1610612736,
      "flash_attn": false, "n_prompt": 0, "n_gen": 32, "n_depth": {}, "avg_ts": {}, "stddev_ts": 0.5}})";
  const std::string shallow = fmt::format(fmt::runtime(object), 0, 100.25);
  const std::string deep = fmt::format(fmt::runtime(object), 8192, 50);
  for (const std::string& form :
       {fmt::format("loading\n[\n{},\n{}\n]\n", shallow, deep),
        fmt::format("{}\nloading\n{}\n", shallow, deep),
        std::string("build_commit,model_type,model_size,flash_attn,n_prompt,n_gen,n_depth,avg_ts\n"
                    "\"a\",\"m 1B\",\"1610612736\",\"0\",\"0\",\"32\",\"0\",\"100.250000\"\na,m "
                    "1B,1610612736,0,0,32,8192,50\n"),
        std::string("| model | size | fa | test | t/s |\n| --- | --: | --: | --: | --: |\nloading\n| m 1B | "
                    "1.50 GiB | 0 | tg 32 | 100.25 ± 0.50 |\n\n"
                    "| model | fa | size | test | t/s |\n| --- | --: | --: | --: | --: |\n| m 1B | 0 | "
                    "1536.00 MiB | tg32 @ d8192 | 50.00 ? 0.50 |\n")}) {
    const Json answer = inspected(form);
    EXPECT_EQ(answer["summary"]["runs"], 2) << form;
    EXPECT_EQ(answer["runs"][0]["tokens_per_s"], 100.25) << form;
    EXPECT_EQ(answer["runs"][1]["model_size_bytes"], 1'610'612'736) << form;
    EXPECT_THAT(finding_of(answer, "long-context")["remedy"].get<std::string>(), HasSubstr("-fa 1"));
    EXPECT_THAT(answer.dump(), Not(HasSubstr("ada")));
  }
}

constexpr const char* nccl_log = R"(# nThread 1 nGpus 2
#  Rank  0 Group  0 Pid 7 on lovelace device  0 [0x01] NVIDIA H100 80GB HBM3
#  Rank  1 Group  0 Pid 7 on lovelace device  1 [0x02] NVIDIA H100 80GB HBM3
#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong
 0:          8          2  float  sum  -1  10.125   0.00   0.00  0    10.0   0.00   0.00  0
lovelace:7:7 [0] NCCL INFO comm 0x1 rank 0
 1073741824  268435456  float  sum  -1   21475  50.00  50.00  0   21000  51.00  51.00  N/A
)";

TEST(Logs, ASlowLinkAndWrongResultsAreNamed) {
  const Json slow = inspected(nccl_log);
  EXPECT_EQ(slow["summary"]["ranks"], 2);
  EXPECT_EQ(slow["summary"]["peak_bus_bytes_per_s"], 50e9);
  EXPECT_DOUBLE_EQ(number_at(slow, "/summary/least_time_s"), 10.125e-6);
  EXPECT_DOUBLE_EQ(finding_of(slow, "slow-link")["share_at_stake"].get<double>(), 1 - (50.0 / 450));
  EXPECT_THAT(slow.dump(), Not(HasSubstr("lovelace")));
  EXPECT_EQ(inspected(replaced(nccl_log, "N/A", "3e+07"))["findings"][0]["kind"], "wrong-results");
  EXPECT_EQ(inspected(replaced(nccl_log, "N/A", "2e-07"))["summary"]["has_wrong_results"], false);
}

TEST(Logs, MeasurementsOfHardwareBecomeDeviceFiles) {
  const Scratch scratch;
  const auto saved = [](const std::string& text, const std::string& flags = "") {
    write_file("log", text);
    const Reply reply = ask("inspect log --save device.toml " + flags);
    EXPECT_EQ(reply.code + ask("explain llama-3.2-1b --device device.toml").code, 0) << reply.err;
    return read_file("device.toml");
  };
  EXPECT_THAT(saved(nccl_log), AllOf(HasSubstr("extends = \"h100-sxm\""),
                                     HasSubstr("[link]\nmeasured_bandwidth = { value = \"50.0")));
  const std::string copies =
      "nvbandwidth Version: v0.8\nlovelace\nDevice 0: Some GPU (00:01)\nDevice 1: Some GPU (00:02)\n\n"
      "Running device_local_copy.\nmemcpy local GPU(column) bandwidth (GB/s)\n   0   1\n 0  400.00  "
      "120.00\n\n"
      "SUM device_local_copy 520.00\n\nWaived:\nRunning device_to_device_memcpy_read_ce.\n";
  EXPECT_THAT(saved(copies, "--device rtx-4090"),
              AllOf(HasSubstr("800.000000 GB/s"), Not(HasSubstr("lovelace"))));
  EXPECT_THAT(ask("inspect log --save other.toml").err, HasSubstr("--device"));
  EXPECT_THAT(ask("inspect log --save log --device rtx-4090").err, HasSubstr("which this command reads"));
  const Json unlike = ask_json("inspect log");
  EXPECT_EQ(unlike["summary"]["tests"], 1);
  EXPECT_THAT(kinds_found(unlike), ElementsAre("slow-link"));
  EXPECT_THAT(
      saved("Device 0: \"Some \\ GPU\"\n  CUDA Capability Major/Minor version number:    8.6\n"
            "  Total amount of global memory:   8192 MBytes (8589934592 bytes)\n"
            "  (010) Multiprocessors, (100) CUDA Cores/MP:    1000 CUDA Cores\n  GPU Max Clock rate:  1500 "
            "MHz (1.50 GHz)\n"
            "  Memory Clock rate:  7000 Mhz\n  Memory Bus Width:  128-bit\n"),
      AllOf(HasSubstr("value = \"10\""), HasSubstr("3000.000 GFLOP/s"), HasSubstr("224.000000 GB/s")));
}

TEST(Logs, AMonitorShowsThrottlingButUtilizationNamesNoLimit) {
  const std::string header =
      "timestamp, index, utilization.gpu [%], utilization.memory [%], memory.used [MiB], memory.total [MiB], "
      "power.draw [W], power.limit [W], clocks.current.sm [MHz], clocks.max.sm [MHz], "
      "clocks_event_reasons.active\n";
  std::string log;
  for (const char* time : {"00.000", "10.000"}) {
    log += fmt::format(
        "{0}2026/01/01 10:00:{1}, 0, 100 %, 60 %, 100 MiB, 1000 MiB, 300.00 W, 400.00 W, 500 MHz, 2000 MHz, "
        "0x0000000000000020\n"
        "2026/01/01 10:00:{1}, 1, 100 %, 3 %, 990 MiB, 1000 MiB, 90.00 W, 400.00 W, 2000 MHz, 2000 MHz, "
        "0x0000000000000000\n"
        "2026/01/01 10:00:{1}, 2, 100, 80, 100, 1000, [N/A], [N/A], 2000, 2000, [Not Supported]\n",
        header, time);
  }
  const Json answer = inspected(log);
  EXPECT_EQ(answer["limit"], "unknown");
  EXPECT_THAT(kinds_found(answer), ElementsAre("throttling", "unhidden-latency"));
  EXPECT_EQ(answer["findings"][0]["time_at_stake_s"], 7.5);
  EXPECT_THAT(answer["findings"][0]["evidence"].get<std::string>(), HasSubstr("temperature"));
  EXPECT_THAT(answer["findings"][1]["remedy"].get<std::string>(), HasSubstr("over PCIe"));
  EXPECT_TRUE(answer["gpus"][2]["power_watts"].is_null());
}

TEST(Logs, AServersMetricsShowAFullCache) {
  const Json answer = inspected(R"(# HELP python_info Python
vllm:kv_cache_usage_perc{engine="0",model_name="/home/ada/a b"} 0.98
vllm:kv_cache_usage_perc{engine="1",model_name="/home/ada/a b"} 0.5
vllm:num_preemptions_total{engine="0"} 3.0
vllm:num_preemptions_total{engine="1"} 4.0
vllm:num_preemptions_created{engine="1"} 1.7e+09
vllm:request_queue_time_seconds_sum 30.0
vllm:request_queue_time_seconds_count 10.0
vllm:e2e_request_latency_seconds_sum 40.0
vllm:e2e_request_latency_seconds_count 10.0
vllm:num_preemptions_total{engine="1"} 6.0
)");
  EXPECT_EQ(answer["limit"], "capacity");
  EXPECT_EQ(answer["summary"]["preemptions"], 9);
  EXPECT_EQ(answer["summary"]["kv_cache_use"], 0.98);
  EXPECT_THAT(kinds_found(answer), ElementsAre("overload", "preemption"));
  EXPECT_EQ(answer["findings"][0]["share_at_stake"], 0.75);
  EXPECT_THAT(answer.dump(), Not(HasSubstr("ada")));
}

TEST(Logs, ATraceOfRequestsIsSummedWithItsFailures) {
  const Json answer = inspected(
      "A day's requests\nTimestamp,Model,Request tokens,Response "
      "tokens\n0,m,100,10\n30,m,50,0\n120,m,200,30\n");
  EXPECT_EQ(answer["summary"]["requests"], 3);
  EXPECT_EQ(answer["summary"]["input_tokens"], 350);
  EXPECT_EQ(answer["summary"]["span_s"], 120);
}

TEST(Logs, WhatCannotBeReadGetsItsRemedy) {
  using namespace std::string_literals;
  EXPECT_THAT(inspect_error("NVR\0\1\2"s), HasSubstr("ncu --import profile --csv --page raw"));
  EXPECT_THAT(inspect_error("NVIDIA Tegra Profiler Report 2024\n\0\0\0"s),
              HasSubstr("nsys stats --report cuda_gpu_trace"));
  EXPECT_THAT(inspect_error(""), HasSubstr("empty"));
  EXPECT_THAT(inspect_error("a secret\n{\"some\": \"json\"}\n"),
              AllOf(HasSubstr("--help"), Not(HasSubstr("secret"))));
  EXPECT_THAT(inspect_error("# nThread 1 nGpus 2\n"), HasSubstr("no results"));
  EXPECT_THAT(inspect_error(nccl_log, "--as ncu"), HasSubstr("output of ncu"));
  const std::string both = std::string(nccl_log) + "CUDA out of memory. Tried to allocate 1.00 GiB";
  EXPECT_EQ(inspected(both, "--as out-of-memory")["format"], "out-of-memory");
  const Scratch scratch;
  write_file("it's.ncu-rep", "\0\0\0\0"s);
  EXPECT_THAT(ask("inspect \"it's.ncu-rep\"").err, HasSubstr("'it'\\''s.ncu-rep'"));
}

TEST(Logs, ATensorSplitIsNoRateAndAMissingMetricIsNoZero) {
  EXPECT_EQ(
      inspected("|model|ts|test|t/s|\n|:-|:-|:-|:-|\n|m|1.00/1.00|tg128|18.25 ± 0.13|\n")["runs"][0]
                                                                                         ["tokens_per_s"],
      18.25);
  EXPECT_EQ(inspected("vllm:kv_cache_usage_perc 0.5\n")["verdict"], "The KV cache is 50% full.");
}

}  // namespace
}  // namespace tierline::test
