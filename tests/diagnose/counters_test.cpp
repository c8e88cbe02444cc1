#include "support/profiles.hpp"

namespace tierline::test {
namespace {

/// `rows` are a name, a unit and a value, with two spaces or more between them.
std::string ncu_text(const std::string& rows, const std::string& name = "step(float *)") {
  return fmt::format(
      "==PROF== Connected to process 1 (/home/ada/run)\n[1] run@lovelace\n"
      "  {} (4096, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 9.0\n"
      "    Section: All\n    ---- ---- ----\n{}\n    ---- ---- ----\n",
      name, rows);
}

std::string stores(double sectors, double used_percent) {
  return fmt::format(
             "l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_st.ratio  sector/request  {}\n",
             sectors) +
         (used_percent > 0
              ? fmt::format("smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct  %  {}\n",
                            used_percent)
              : "");
}

TEST(Counters, CoalescingIsJudgedAgainstTheAccessWidth) {
  const auto found = [](const std::string& rows) { return kinds_found(inspected(ncu_text(rows))); };
  EXPECT_THAT(
      finding_of(inspected(ncu_text(stores(32, 25))), "uncoalesced-access")["evidence"].get<std::string>(),
      HasSubstr("32 sectors, where 8 would do for its 8 bytes a thread"));
  EXPECT_THAT(found(stores(8, 50)), ElementsAre("uncoalesced-access"));
  // Vectors of 16 bytes, a misaligned warp, and one word for all threads.
  for (const std::string& rows : {stores(16, 100), stores(5, 80), stores(1, 12.5)})
    EXPECT_THAT(found(rows), ElementsAre());
  // Without the width, only more sectors than any width needs are a fault.
  EXPECT_THAT(found(stores(32, 0)), ElementsAre("uncoalesced-access"));
  const Json open = inspected(ncu_text(stores(16, 0)));
  EXPECT_THAT(kinds_found(open), ElementsAre());
  EXPECT_THAT(open["unknown"].dump(), AllOf(HasSubstr("coalescing"), HasSubstr("ncu --set full")));
  EXPECT_EQ(open["limit"], "unknown");
}

TEST(Counters, AFewConflictsAreNoiseAndLocalMemoryIsNotAlwaysASpill) {
  const auto found = [](const std::string& rows) { return kinds_found(inspected(ncu_text(rows))); };
  const auto shared = [](const char* conflicts, const char* wavefronts) {
    return fmt::format(
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum    {}\n"
        "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum    {}",
        conflicts, wavefronts);
  };
  EXPECT_THAT(found(shared("31,000", "32,000")), ElementsAre("bank-conflicts"));
  EXPECT_THAT(found(shared("31.000", "32.000")), ElementsAre("bank-conflicts"));
  EXPECT_THAT(found(shared("240", "1,240")), ElementsAre());
  const std::string local =
      "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum  sector  900\n"
      "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum  sector  100\n";
  EXPECT_THAT(found(local + "Local Memory Spilling Requests    0"), ElementsAre("stack-arrays"));
  EXPECT_THAT(found(local + "Local Memory Spilling Requests    250"), ElementsAre("spills"));
}

// On a device with a ridge of 96, a kernel does 24 FLOP for each byte.
TEST(Counters, AKernelAtTheMemoryRoofReachesAQuarterOfTheComputeRoof) {
  const std::string rows = R"(Duration  ms  1
      dram__bytes.sum  Mbyte  940
      l1tex__t_bytes.sum  Gbyte  4
      L2 Hit Rate  %  38
      sm__sass_thread_inst_executed_op_fadd_pred_on.sum  inst  0
      sm__sass_thread_inst_executed_op_fmul_pred_on.sum  inst  0
      sm__sass_thread_inst_executed_op_ffma_pred_on.sum  inst  11,280,000,000)";
  const std::string device = "--device h100-sxm --set memory.bandwidth=1TB/s --set peak.fp32=96TFLOP/s";
  const Json product = inspected(ncu_text(rows, "sgemm"), device);
  EXPECT_EQ(product["limit"], "memory");
  EXPECT_DOUBLE_EQ(number_at(product, "/kernels/0/dram_share"), 0.94);
  EXPECT_DOUBLE_EQ(number_at(product, "/roofline/0/intensity"), 22.56 / 4);
  EXPECT_DOUBLE_EQ(number_at(product, "/roofline/1/intensity"), 24);
  EXPECT_DOUBLE_EQ(number_at(product, "/roofline/1/reachable_share_of_peak"), 0.25);
  const Json reuse = finding_of(product, "low-l2-reuse");
  EXPECT_THAT(reuse["gain"].get<std::string>(), HasSubstr("grown 4.00x"));
  EXPECT_THAT(reuse["remedy"].get<std::string>(), HasSubstr("Reuse more on chip"));
  EXPECT_DOUBLE_EQ(reuse["share_at_stake"].get<double>(), 1 - 0.235);
  // A kernel that streams has few hits at its best.
  EXPECT_THAT(kinds_found(inspected(ncu_text(rows, "scale"), device)), ElementsAre("at-memory-roof"));

  const Json copy = inspected(ncu_text("Duration  us  700\ndram__bytes_read.sum  byte  1,073,741,824\n"
                                       "dram__bytes_write.sum  byte  1,073,741,824"),
                              "--device h100-sxm");
  EXPECT_EQ(copy["summary"]["dram_bytes"], 2'147'483'648);
  EXPECT_NEAR(number_at(copy, "/roofline/0/bytes_per_s"), 3.068e12, 1e9);
  EXPECT_NEAR(number_at(copy, "/roofline/0/share_of_peak"), 0.9158, 1e-4);
}

TEST(Counters, WithNoUnitBusyItNamesWhatLeavesLatencyUnhidden) {
  const std::string idle =
      "Duration  us  100\nMemory Throughput  %  20\nMemory Throughput  Gbyte/s  670\n"
      "Compute (SM) Throughput  %  10\nStatic Shared Memory Per Block  byte/block  0\n"
      "Warp Cycles Per Issued Instruction  cycle  20\n";
  const Json crowded =
      inspected(ncu_text(
          idle + "Registers Per Thread  register/thread  168\n    ---- ----\n\n"
                 "    OPT   On average, each warp of this workload spends 15.0 cycles being\n"
                 "          stalled waiting for a scoreboard dependency on a L1TEX operation. Find it."));
  EXPECT_EQ(crowded["limit"], "latency");
  EXPECT_EQ(crowded["kernels"][0]["stalls"], "long scoreboard 75%");
  EXPECT_EQ(crowded["kernels"][0]["theoretical_occupancy"], 0.125);
  EXPECT_TRUE(crowded["summary"]["dram_bytes"].is_null());
  EXPECT_THAT(finding_of(crowded, "low-occupancy")["remedy"].get<std::string>(),
              HasSubstr("At 128 registers"));
  EXPECT_THAT(kinds_found(inspected(ncu_text(idle + "Registers Per Thread  register/thread  32"))),
              ElementsAre("unhidden-latency"));
  EXPECT_THAT(kinds_found(inspected(ncu_text(idle + "Grid Size    8\n# SMs  SM  132"))),
              ElementsAre("small-grid"));
}

TEST(Counters, EveryFormOfNsightComputeGivesTheSameTotals) {
  const std::string details = R"(==PROF== Disconnected
"ID","Kernel Name","Section Name","Metric Name","Metric Unit","Metric Value","Rule Name"
"0","a<1, 2>","S","Duration","usecond","1,500.50",
"1","a<1, 2>","S","Duration","ms","2.50",
"0","a<1, 2>","M","dram__bytes.sum","Kbyte","64",
"1","a<1, 2>","M","dram__bytes.sum","byte","32,000",
"1","a<1, 2>","R","","","","Rule"
)";
  const std::string without_ids = R"("Kernel Name";"Section Name";"Metric Name";"Metric Unit";"Metric Value"
a;S;Duration;us;1.500,50
a;M;dram__bytes.sum;Kbyte;64
a;S;Duration;ms;2,5
a;M;dram__bytes.sum;Kbyte;32
)";
  const std::string summary =
      R"("Kernel Name","Invocations","Metric Name","Metric Unit","Minimum","Maximum","Average"
"a","2","gpu__time_duration.sum","ns","1","3","2,000,250.00"
"a","2","dram__sectors_read.sum","sector","1","3","1,000.00"
"a","2","dram__sectors_write.sum","sector","1","3","500.00"
)";
  const std::string raw =
      R"("ID","Kernel Name","gpu__time_duration.sum","dram__bytes.sum","launch__func_cache_config"
"","","us","Kbyte",""
"0","a","1500.50","64","None"
"1","a","2500","32","None"
)";
  const std::string text =
      ncu_text("Duration  msecond  1.50\ndram__bytes.sum  Kbyte  64") +
      "  step(float *), 2022-Jun-08 16:31:17, Context 1, Stream 7\nDuration  usecond 2,500.50\n"
      "dram__bytes.sum  Kbyte  32\nDRAM Throughput  %  (!) nan\n";
  for (const std::string& form : {details, without_ids, summary, raw, text}) {
    const Json answer = inspected(form);
    EXPECT_EQ(answer["summary"]["kernel_launches"], 2) << form;
    EXPECT_EQ(answer["summary"]["distinct_kernels"], 1) << form;
    EXPECT_DOUBLE_EQ(number_at(answer, "/summary/kernel_time_s"), 4.0005e-3) << form;
    EXPECT_EQ(answer["summary"]["dram_bytes"], 96'000) << form;
    EXPECT_THAT(answer.dump(), AllOf(Not(HasSubstr("ada")), Not(HasSubstr("lovelace"))));
  }
  EXPECT_THAT(inspect_error(replaced(raw, "\"us\"", "\"ticks\"")),
              AllOf(HasSubstr("profile:3"), HasSubstr("unknown unit")));
}

TEST(Counters, TablesOfNsysAndRocprofAreRead) {
  const Json reports = inspected(R"( ** CUDA API Summary:

 Time (%)  Total Time (ns)  Num Calls  Name
 --------  ---------------  ---------  ----
    100.0            9,000          3  cudaMalloc

 Time (%)  Total Time (ns)  Instances      Name
 --------  ---------------  ---------  ------------
     75.0        3,000,000          2  f(int, int)
     25.0        1,000,000      1,000  g

 Time (%)  Total Time (ms)  Count      Operation
 --------  ---------------  -----  ------------------
    100.0           4.0000      1  [CUDA memcpy Host-to-Device]
)");
  EXPECT_EQ(reports["summary"]["kernel_launches"], 1002);
  EXPECT_DOUBLE_EQ(number_at(reports, "/summary/kernel_time_s"), 4e-3);
  EXPECT_EQ(finding_of(reports, "host-transfers")["share_at_stake"], 0.5);

  const Json trace = inspected(
      "Start (ns),Duration (ns),GrdX,GrdY,GrdZ,Bytes (MB),SrcMemKd,Device,Strm,Name\n"
      "100,400,,,,2.000,Pageable,A GPU (0),7,[CUDA memcpy HtoD]\n"
      "600,500,8,1,1,None,None,A GPU (0),7,f\n");
  EXPECT_EQ(trace["summary"]["kernel_launches"], 1);
  EXPECT_DOUBLE_EQ(number_at(trace, "/summary/idle_s"), 100e-9);
  EXPECT_THAT(finding_of(trace, "host-transfers")["remedy"].get<std::string>(), HasSubstr("Pin"));

  // Past 2^53, doubles are two apart.
  const Json dispatches = inspected(
      "Index,KernelName,gpu-id,BeginNs,EndNs,TCC_EA_RDREQ_sum,TCC_EA_RDREQ_32B_sum,"
      "TCC_EA_WRREQ_sum,TCC_EA_WRREQ_64B_sum\n0,f [clone "
      ".kd],2,9007199254740993,9007199254740996,10,4,5,3\n");
  EXPECT_DOUBLE_EQ(number_at(dispatches, "/summary/kernel_time_s"), 3e-9);
  EXPECT_EQ(dispatches["summary"]["dram_bytes"], (4 * 32) + (6 * 64) + (3 * 64) + (2 * 32));
  const Json counters = inspected(
      "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value\n"
      "1,1,f,FETCH_SIZE,2.5\n1,1,f,WRITE_SIZE,1\n2,1,f,FETCH_SIZE,0.5\n2,1,f,WRITE_SIZE,0\n");
  EXPECT_EQ(counters["summary"]["kernel_launches"], 2);
  EXPECT_EQ(counters["summary"]["dram_bytes"], 4096);
  EXPECT_THAT(counters["unknown"].dump(), HasSubstr("rocprof-compute"));
}

TEST(Counters, ACompilersLogTellsSpillsFromStackArrays) {
  const Json log = inspected(
      R"(ptxas warning : Registers are spilled to local memory in function '_Z4widev', 40 bytes spill stores, 48 bytes spill loads
ptxas info    : Compiling entry function '_Z4widev' for 'sm_90'
ptxas info    : Function properties for _Z4widev
    64 bytes stack frame, 40 bytes spill stores, 48 bytes spill loads
ptxas info    : Used 64 registers, used 1 barriers, 1024 bytes smem
ptxas info    : Function properties for _Z5tablei
    256 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
)");
  EXPECT_EQ(log["summary"]["kernels"], 1);
  EXPECT_EQ(log["summary"]["spill_store_bytes"], 40);
  EXPECT_EQ(log["functions"][0]["best_occupancy"], 0.5);
  EXPECT_EQ(finding_of(log, "spills")["kernel"], "wide()");
  EXPECT_EQ(finding_of(log, "stack-arrays")["kernel"], "table(int)");
}

TEST(Counters, AdviceOfAnyReleaseStandsInForCounters) {
  const auto found = [](const std::string& rows) { return kinds_found(inspected(ncu_text(rows))); };
  EXPECT_THAT(found("WRN The pattern for global loads in L1TEX: 4.0 bytes per thread per memory request, and "
                    "32.0 sectors per request"),
              ElementsAre("uncoalesced-access"));
  EXPECT_THAT(found("OPT 700 excessive sectors (88% of the total 800 sectors)"),
              ElementsAre("uncoalesced-access"));
  EXPECT_THAT(found("OPT 8 excessive sectors (1% of the total 800 sectors)"), ElementsAre());
  EXPECT_THAT(found("OPT 700 excessive wavefronts (88% of the total 800 wavefronts)"),
              ElementsAre("bank-conflicts"));
}

TEST(Counters, ALaunchersPrefixAndASecondRunLoseNothing) {
  const std::string plain = ncu_text("Duration  ms  1.234");
  std::string prefixed;
  for (const std::string_view line : split(plain, '\n')) prefixed += fmt::format("[lovelace:ada] {}\n", line);
  EXPECT_EQ(inspected(prefixed), inspected(plain));
  EXPECT_DOUBLE_EQ(number_at(inspected(plain), "/summary/kernel_time_s"), 1.234e-3);
  const std::string run = "ID,Kernel Name,Metric Name,Metric Unit,Metric Value\n0,k,Duration,us,5\n";
  EXPECT_EQ(inspected(run + run)["summary"]["kernel_launches"], 2);
}

TEST(Counters, TheHostsCallsAreNoKernels) {
  const std::string calls = "Time (%),Total Time (ns),Instances,Source,Name\n100,900,3,all,MPI_Barrier\n\n";
  const std::string both =
      "Time (%),Total Time "
      "(ns),Instances,Category,Operation\n90,90,3,CUDA_API,cudaMalloc\n10,10,2,CUDA_KERNEL,k\n";
  EXPECT_EQ(inspected(calls + both)["summary"]["kernel_launches"], 2);
  const std::string statistics = "Name,Calls,TotalDurationNs\n";
  for (const char* name : {"hipMemcpy", "HIP_API", "MEMORY_COPY_HOST_TO_DEVICE"})
    EXPECT_THAT(inspect_error(statistics + name + ",1,5\n"), HasSubstr("not kernels"));
  EXPECT_EQ(inspected(statistics + "hipcub_sort,1,5\nTotal,1,5\n")["summary"]["kernel_launches"], 1);
}

TEST(Counters, AWarningOfSpillsCountsOnceAndAHugeNameStaysMangled) {
  const std::string warning =
      "ptxas warning : Registers are spilled to local memory in function 'k', 8 bytes spill stores, 4 bytes "
      "spill loads\n";
  const std::string properties =
      "ptxas info : Function properties for k\n 8 bytes stack frame, 8 bytes spill stores, 4 bytes spill "
      "loads\n";
  for (const std::string& log : {warning, warning + properties})
    EXPECT_EQ(inspected(log)["summary"]["spill_store_bytes"], 8);
  std::string name = "_Z1fI1AIiiE";
  for (const char earlier : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUV"))
    name += fmt::format("S0_IS{0}_S{0}_E", earlier);
  EXPECT_THAT(inspected("ptxas info : Function properties for " + name + "Evv\n").dump(), HasSubstr(name));
}

}  // namespace
}  // namespace tierline::test
